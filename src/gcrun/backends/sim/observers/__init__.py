"""Observers that judge or record a launch: races, barriers, mediump, coverage and traces."""
