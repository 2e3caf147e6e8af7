"""Tests of whether a posterior can be believed. Nothing here knows a planet."""
