//! A run, written out for people and for programs.
