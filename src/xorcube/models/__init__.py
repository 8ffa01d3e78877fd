"""Estimators that join a packer, a reservoir and a readout."""
