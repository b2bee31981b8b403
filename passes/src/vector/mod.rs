//! Fixed-point lifting and the vectorizer.
