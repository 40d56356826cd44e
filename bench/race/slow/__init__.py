"""Loads lines into an Apache Kafka that is healthy but slow, and counts what it stored."""
