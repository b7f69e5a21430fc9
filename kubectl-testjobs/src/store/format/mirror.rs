//! Converts between a stored type and the matching type in the model.

/// Converts both ways between two types with the same fields or variants. A change to the model's
/// type then fails to compile here, instead of silently changing the stored format.
macro_rules! mirror {
    (struct $stored:ident = $model:path { $($field:ident)* }) => {
        mirror!(@struct $stored, $model, $($field)*);
        mirror!(@struct $model, $stored, $($field)*);
    };
    // The model's type has more fields, which get their defaults.
    (struct $stored:ident = $model:path { $($field:ident)* .. }) => {
        mirror!(@struct $stored, $model, $($field)*; Self::default());
        mirror!(@struct $model, $stored, $($field)*);
    };
    (@struct $from:path, $to:path, $($field:ident)* $(; $rest:expr)?) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                Self { $($field: value.$field.into(),)* $(..$rest)? }
            }
        }
    };
    (enum $stored:ident = $model:ty { $($variant:ident $(($inner:ident))?)* }) => {
        mirror!(@enum $stored, $model, $($variant $(($inner))?)*);
        mirror!(@enum $model, $stored, $($variant $(($inner))?)*);
    };
    (@enum $from:ty, $to:ty, $($variant:ident $(($inner:ident))?)*) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                type Original = $from;
                match value {
                    $(Original::$variant $(($inner))? => Self::$variant $(($inner))?,)*
                }
            }
        }
    };
}
pub(super) use mirror;

pub fn all<A: Into<B>, B>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(Into::into).collect()
}
