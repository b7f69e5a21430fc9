//! A run, written out for people and for programs.

pub mod html;
pub mod junit;
mod markup;
