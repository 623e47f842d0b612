"""The PyTorch models, their checkpoints and the training loop, with a subpackage for each model
family. The server imports none of this: it runs exported bundles.
"""
