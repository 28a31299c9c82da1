"""TensorFlow 1 models: frozen graphs, checkpoints and SavedModels."""
