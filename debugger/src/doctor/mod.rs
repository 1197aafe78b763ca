//! Placeholder.
pub fn advice(_: Option<&std::path::Path>) -> String {
    String::new()
}
