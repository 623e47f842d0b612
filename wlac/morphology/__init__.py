"""The grammar that both terminology and localization need."""
