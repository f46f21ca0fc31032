//! The A2A protocol's model, errors and wire forms.
