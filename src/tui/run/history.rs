//! The run's figures over time, from which rates and charts are read.

use std::time::Duration;

use crate::engine::Progress;

const MOST_POINTS: usize = 2048;

/// Commits come in bursts, so a rate is taken over at least this long.
const SMOOTHING_SECONDS: f64 = 1.0;
const CURRENT_SECONDS: f64 = 5.0;

#[derive(Clone, Copy, Default)]
struct Point {
    seconds: f64,
    documents: f64,
    bytes: f64,
    lag: Duration,
}

/// Starts at zero, and is in the order of time.
pub struct History(Vec<Point>);

impl History {
    pub fn new() -> Self {
        Self(vec![Point::default()])
    }

    pub fn record(&mut self, progress: &Progress, elapsed: Duration) {
        if self.0.len() == MOST_POINTS {
            self.0 = self.0.iter().copied().step_by(2).collect();
        }
        self.0.push(Point {
            seconds: elapsed.as_secs_f64(),
            documents: progress.settled_now() as f64,
            bytes: progress.bytes as f64,
            lag: progress.lag,
        });
    }

    fn at(&self, seconds: f64) -> Point {
        self.0[self.0.partition_point(|point| point.seconds <= seconds).saturating_sub(1)]
    }

    fn end(&self) -> f64 {
        self.at(f64::MAX).seconds
    }

    /// Documents and bytes a second.
    fn rate(&self, from: f64, to: f64) -> (f64, f64) {
        let (from, to) = (self.at(from), self.at(to));
        let seconds = (to.seconds - from.seconds).max(f64::MIN_POSITIVE);
        ((to.documents - from.documents) / seconds, (to.bytes - from.bytes) / seconds)
    }

    pub fn current_rate(&self) -> (f64, f64) {
        self.rate(self.end() - CURRENT_SECONDS, self.end())
    }

    pub fn average_rate(&self) -> (f64, f64) {
        self.rate(0.0, self.end())
    }

    /// Documents a second from the start until now, in this many steps.
    pub fn throughput(&self, steps: u16) -> Vec<u64> {
        let steps = usize::from(steps);
        let step = self.end() / steps as f64;
        let rate = |at: usize| {
            // A step between two points shows the rate that led up to the later one.
            let later = self.0.iter().map(|point| point.seconds).find(|seconds| *seconds >= at as f64 * step);
            let to = later.unwrap_or(self.end());
            self.rate(to - step.max(SMOOTHING_SECONDS), to).0 as u64
        };
        (1..=steps).map(rate).collect()
    }

    /// The latest lags in milliseconds, oldest first.
    pub fn lags(&self, most: u16) -> Vec<u64> {
        self.0[self.0.len().saturating_sub(most.into()).max(1)..]
            .iter()
            .map(|point| point.lag.as_millis() as u64)
            .collect()
    }
}
