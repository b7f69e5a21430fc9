//! The frameworks that `--framework` can name. `build.rs` makes each file or folder here a module,
//! and lists its `FRAMEWORK` in `BUILT_IN`.

use super::BuiltIn;

include!(concat!(env!("OUT_DIR"), "/builtin.rs"));
