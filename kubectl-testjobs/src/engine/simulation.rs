//! A seeded simulation of the engine against a model cluster.
