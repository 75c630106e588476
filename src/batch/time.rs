//! A moment in the past, as a user types it.

use jiff::civil::{DateTime, Weekday};
use jiff::{Span, Timestamp, ZonedDateTime};

/// Reads a date with or without a time, a day's name, or a length of time before `now`.
pub(crate) fn parse_time(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let advice = "give a date (2025-03-01, 2025-03-01T08:00), a day (today, yesterday, monday) \
                  or a time ago (12h, 3days)";
    let time = text
        .parse()
        .ok()
        .or_else(|| Some(local_time(text, now)?.timestamp()));
    time.filter(|time| time.as_second() >= 0)
        .ok_or(advice.into())
}

fn local_time(text: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    const DAYS: [&str; 7] = [
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
        "saturday",
        "sunday",
    ];
    if let Ok(time) = text.parse::<DateTime>() {
        return time.to_zoned_datetime(now.time_zone().clone()).ok();
    }
    let text = text.to_lowercase();
    let weekday = DAYS.iter().zip(Weekday::Monday.cycle_forward());
    let day = match weekday.into_iter().find(|(name, _)| **name == text) {
        Some((_, weekday)) => now.tomorrow().ok()?.nth_weekday(-1, weekday).ok()?,
        None if text == "now" => return Some(now.clone()),
        None if text == "today" => now.clone(),
        None if text == "yesterday" => now.yesterday().ok()?,
        None => {
            let span: Span = text.trim_start_matches("now-").parse().ok()?;
            return now.checked_sub(span.abs()).ok();
        }
    };
    day.start_of_day().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_the_users_zone() {
        let wednesday: ZonedDateTime = "2025-03-05T10:00+02:00[+02:00]".parse().unwrap();
        for (text, time) in [
            ("2025-03-01", "2025-02-28T22:00:00Z"),
            ("2025-03-01T08:00", "2025-03-01T06:00:00Z"),
            ("2025-03-01T08:00Z", "2025-03-01T08:00:00Z"),
            ("Monday", "2025-03-02T22:00:00Z"),
            ("wednesday", "2025-03-04T22:00:00Z"),
            ("yesterday", "2025-03-03T22:00:00Z"),
            ("12h", "2025-03-04T20:00:00Z"),
            ("now-3days", "2025-03-02T08:00:00Z"),
            ("2 weeks ago", "2025-02-19T08:00:00Z"),
        ] {
            assert_eq!(
                parse_time(text, &wednesday).unwrap().to_string(),
                time,
                "{text}"
            );
        }
        for text in ["", "soon", "2025-13-01", "9000 years", "3"] {
            assert!(parse_time(text, &wednesday).is_err(), "{text}");
        }
    }
}
