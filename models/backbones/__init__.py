"""Readers that load pretrained translation models into `Seq2SeqModel`, one per architecture.
A new reader is registered in `pretrained.BACKBONE_READERS`.
"""
