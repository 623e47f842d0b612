"""Offline metrics and their reports: accuracy, calibration, keystroke savings, interactive
translation (WPA, WSR), word alignment and device parity.
"""
