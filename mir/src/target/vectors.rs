//! What the vectorizer asks of a target.

pub trait VectorHooks {}
