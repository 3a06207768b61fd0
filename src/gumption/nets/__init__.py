"""Networks, and the encoder that turns raw observations into their input."""
