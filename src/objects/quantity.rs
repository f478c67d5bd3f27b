//! Kubernetes quantities, read far enough to compare them.

const SUFFIXES: [(&str, f64); 15] = [
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
];

/// The quantity in thousandths, the server's own precision.
pub fn millis(text: &str) -> Option<i128> {
    let suffixed = SUFFIXES
        .iter()
        .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)));
    let (number, scale) = suffixed.unwrap_or((text, 1.0));
    let number: f64 = number
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())?;
    Some((number * scale * 1000.0).round() as i128)
}

#[cfg(test)]
mod tests {
    use super::millis;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        for (a, b) in [
            ("0.5", "500m"),
            ("1Gi", "1024Mi"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("1E", "1000P"),
        ] {
            assert!(millis(a).is_some() && millis(a) == millis(b), "{a} and {b}");
        }
        assert!(millis("1G") < millis("1Gi"));
        for bad in ["", "Gi", "1GB", "1 Gi", "inf", "NaN"] {
            assert_eq!(millis(bad), None, "{bad}");
        }
    }
}
