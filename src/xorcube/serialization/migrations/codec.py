"""Migrations of the codec and the world model."""

from xorcube.serialization.stored_type import Migration

FORMAT_1 = {
    "Affine": Migration("AffineMap"),
    "Faded": Migration("RangeAttenuatedDecoder", {"rest": "residual"}),
    "LinearAndRest": Migration(
        "LinearResidualDecoder", {"features": "projection", "rest": "residual"}
    ),
    "Trained": Migration("ScaledInputRegressor", {"gain": "input_factor"}),
    "Rest": Migration("ResidualEnsemble", {"nets": "members"}),
    "Radial": Migration("RBFResidual", {"gains": "input_factors", "net": "network"}),
    "RadialNet": Migration("RBFNetwork", {"centres": "centers"}),
    "Local": Migration(
        "LCNResidual",
        {
            "gains": "input_factors",
            "columns": "column_indices",
            "net": "network",
            "output_gains": "output_factors",
        },
    ),
    "WorldModel": Migration(None, {"actions_": "action_encoder_", "code_reach_": "code_range_"}),
    "ActionReader": Migration("ActionEncoder", {"names": "categories", "columns": "column_names"}),
    "OnAxes": Migration(
        "PrincipalComponentDynamics", {"to_axes": "to_components", "change": "increment_model"}
    ),
    "OnCube": Migration("HypercubeDynamics", {"action_encoder": "action_reservoir"}),
}
