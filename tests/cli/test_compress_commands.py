from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import run_cli, run_cli_csv, run_cli_expect_error, run_cli_json

import xorcube as xc

RNG = np.random.default_rng(0)
SPECTRA = 50 + RNG.normal(size=(200, 3)) @ np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 60)))


def test_table_round_trip():
    table = pd.DataFrame(SPECTRA).add_prefix("nm")
    table.insert(0, "sample", [f"{i:03}" for i in range(200)])
    table.insert(9, "kind", np.tile(["NA", "=1+1"], 100))
    table.assign(batch=SPECTRA[::-1, 0]).to_csv("s.csv", index=False)
    summary = run_cli_json("compress", "s.csv", "--k", 3, "--exact", "batch", "-o", "s.xcube")
    assert summary["bytes"] < summary["input_bytes"] / 4
    assert (summary["values"], summary["code"]) == (60, 8)

    as_text = {"dtype": str, "keep_default_na": False}
    restored = run_cli_csv("decompress", "s.xcube", **as_text)
    original = pd.read_csv("s.csv", **as_text)
    exact = ["sample", "kind", "batch"]
    assert list(restored) == list(original)
    assert restored[exact].equals(original[exact].replace("=1+1", "'=1+1"))
    error = np.abs(restored.drop(columns=exact).astype(float) - SPECTRA).max(axis=None)
    assert error < min(summary["max_error"] + 1e-4, 0.05)

    table.loc[3, "nm7"] = np.nan
    table.to_csv("missing.csv", index=False)
    run_cli("compress", "missing.csv", "-o", "missing.xcube")
    assert run_cli_csv(
        "decompress", "missing.xcube", usecols=["nm7", "nm8"]
    ).isna().sum().tolist() == [
        1,
        0,
    ]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_array_round_trip(dtype):
    np.save("s.npy", original := SPECTRA.reshape(200, 6, 10).astype(dtype))
    summary = run_cli_json("compress", "s.npy", "-o", "s.xcube")
    run_cli("decompress", "s.xcube", "-o", "back.npy")
    restored = np.load("back.npy")
    assert (restored.shape, restored.dtype) == (original.shape, original.dtype)
    assert np.abs(restored - original.astype(float)).max() <= summary["max_error"] + 1e-4 < 2


def test_compress_with_stored_codec():
    np.save("s.npy", SPECTRA)
    xc.save(codec := xc.FaceCodec(k=1, decoder="linear").fit(SPECTRA), "codec")
    assert (
        "A larger --k" in run_cli("compress", "s.npy", "--model", "codec", "-o", "s.xcube").stdout
    )
    run_cli("decompress", "s.xcube", "-o", "back.npy")
    np.testing.assert_allclose(
        np.load("back.npy"), codec.inverse_transform(codec.transform(SPECTRA))
    )
    assert "model" in run_cli_expect_error("decompress", "codec")
    assert "decompress" in run_cli_expect_error("predict", "s.xcube", "s.npy")


def test_compress_rejects_input_as_output():
    np.save("s.npy", SPECTRA)
    before = Path("s.npy").read_bytes()
    assert "is an input" in run_cli_expect_error("compress", "s.npy", "-o", "s.npy")
    assert Path("s.npy").read_bytes() == before


def test_exact_conflicts_with_model():
    table = pd.DataFrame(SPECTRA).add_prefix("nm")
    table.to_csv("s.csv", index=False)
    xc.save(xc.FaceCodec(2, decoder="linear").fit(table), "codec")
    options = "--model", "codec", "--exact", "nm3", "-o", "s.xcube"
    assert "compresses nm3" in run_cli_expect_error("compress", "s.csv", *options)


def test_array_with_nan_preserves_dtype():
    np.save("s.npy", np.where(SPECTRA[3, 3] == SPECTRA, np.nan, SPECTRA).astype(np.float32))
    run_cli("compress", "s.npy", "-o", "s.xcube")
    run_cli("decompress", "s.xcube", "-o", "back.npy")
    assert np.load("back.npy").dtype == np.float32
    assert np.isnan(np.load("back.npy")[3, 3])
