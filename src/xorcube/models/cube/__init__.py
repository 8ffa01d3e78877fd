"""Classification and regression with a packer, a reservoir and a readout."""
