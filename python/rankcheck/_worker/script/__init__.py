"""Runs a whole script as a rank, and tells the harness what it sees there.

properties/script/record.h takes the events.
"""
