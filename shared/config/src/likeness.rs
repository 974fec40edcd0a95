//! Whether one name may be a slip for another.

pub fn is_near(typed: &str, other: &str) -> bool {
    strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), &other.to_lowercase()) >= 0.75
}

/// The candidate that `typed` most resembles.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&typed, &candidate.to_lowercase());
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
