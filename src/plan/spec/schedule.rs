//! Schedules that the server accepts and that no day matches, such as the 31st of February.

const MONTHS: [(&str, u32); 12] = [
    ("jan", 31),
    ("feb", 29),
    ("mar", 31),
    ("apr", 30),
    ("may", 31),
    ("jun", 30),
    ("jul", 31),
    ("aug", 31),
    ("sep", 30),
    ("oct", 31),
    ("nov", 30),
    ("dec", 31),
];

/// False for what cannot be read here, since the server judges that.
pub fn never_comes(schedule: &str) -> bool {
    // A weekday is an alternative to the day.
    let [_, _, days, months, "*" | "?"] = Vec::from_iter(schedule.split_whitespace())[..] else {
        return false;
    };
    let (Some(days), Some(months)) = (values(days, 31), values(months, 12)) else {
        return false;
    };
    let longest = months
        .iter()
        .map(|month| MONTHS[*month as usize - 1].1)
        .max();
    days.into_iter().min() > longest
}

/// The numbers from 1 to `last` that a field such as `2,4-10/2` stands for.
fn values(field: &str, last: u32) -> Option<Vec<u32>> {
    let number = |word: &str| {
        let month = MONTHS
            .iter()
            .position(|(name, _)| word.eq_ignore_ascii_case(name));
        let number = month.map(|index| index as u32 + 1).or(word.parse().ok());
        number.filter(|it| (1..=last).contains(it))
    };
    let mut values = Vec::new();
    for part in field.split(',') {
        let (range, step) = match part.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|it| *it > 0)?)),
            None => (part, None),
        };
        let range = match range.split_once('-') {
            Some((from, to)) => number(from)?..=number(to)?,
            None if step.is_some() => number(range)?..=last,
            None => number(range)?..=number(range)?,
        };
        values.extend(range.step_by(step.unwrap_or(1)));
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_day_that_none_of_the_months_has_never_comes() {
        for (schedule, never) in [
            ("0 3 31 2 *", true),
            ("0 3 30,31 FEB ?", true),
            ("0 3 31 4-6/2,11 *", true),
            ("0 3 29 2 *", false),
            ("0 3 31 2 mon", false),
            ("0 3 31 2/5 *", false),
            ("0 3 28-31 2 *", false),
            ("0 3 31 * *", false),
            ("0 3 31 13 *", false),
            ("@daily", false),
        ] {
            assert_eq!(super::never_comes(schedule), never, "{schedule}");
        }
    }
}
