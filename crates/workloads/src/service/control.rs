//! Chooses how many requests to keep in flight: enough for the rate, but within the latency target.

const MAX_CONCURRENCY: f64 = 65_536.0;

/// Drives its input, a measurement over its target, to 1.
struct Pid {
    proportional_gain: f64,
    term_limit: f64,
    integral: f64,
    last_input: Option<f64>,
}

impl Pid {
    const INTEGRAL_GAIN: f64 = 0.01;
    const DERIVATIVE_GAIN: f64 = 0.01;

    fn new(proportional_gain: f64, term_limit: f64) -> Self {
        Self { proportional_gain, term_limit, integral: 0.0, last_input: None }
    }

    fn step(&mut self, input: f64) -> f64 {
        let limit = |term: f64| term.clamp(-self.term_limit, self.term_limit);
        let error = 1.0 - input;
        let change = input - self.last_input.replace(input).unwrap_or(input);
        self.integral = limit(self.integral + Self::INTEGRAL_GAIN * error);
        (limit(self.proportional_gain * error) + self.integral + limit(-Self::DERIVATIVE_GAIN * change))
            .clamp(-1.0, 1.0)
    }
}

pub(super) struct Controller {
    latency: Pid,
    rate: Pid,
    pub concurrency: f64,
    pub cap: f64,
}

impl Controller {
    pub fn starting_at(concurrency: f64) -> Self {
        Self {
            latency: Pid::new(0.1, 0.1),
            rate: Pid::new(0.25, 1.0),
            concurrency: concurrency.clamp(1.0, MAX_CONCURRENCY),
            cap: MAX_CONCURRENCY,
        }
    }

    /// Forgets what both loops have learnt.
    pub fn reset_loops(&mut self) {
        *self = Self { cap: self.cap, ..Self::starting_at(self.concurrency) };
    }

    /// One second's step, from p95 latency over its target and the rate over its target.
    pub fn step(&mut self, latency_ratio: f64, rate_ratio: f64) {
        let cap_change = self.latency.step(latency_ratio);
        let change = self.rate.step(rate_ratio);
        if cap_change < 0.0 {
            self.cap = self.cap.min(self.concurrency);
        }
        self.cap = (self.cap * (1.0 + cap_change)).clamp(1.0, MAX_CONCURRENCY);
        self.concurrency = (self.concurrency * (1.0 + change)).max(1.0);

        // Only the loop that is in charge may wind up.
        if self.concurrency >= self.cap {
            self.concurrency = self.cap;
            self.rate.integral = 0.0;
        } else {
            self.latency.integral = 0.0;
        }
        if latency_ratio <= 1.0 {
            self.latency.integral = self.latency.integral.max(0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate and latency reached on a server that takes 50 ms and can do `capacity` a second.
    fn settle(capacity: f64) -> (f64, f64) {
        let mut controller = Controller::starting_at(1.0);
        let (mut rps, mut latency) = (0.0, 0.0);
        for _ in 0..300 {
            latency = (controller.concurrency.floor() / capacity).max(0.05);
            rps = controller.concurrency.floor() / latency;
            controller.step(latency / 0.075, rps / 2000.0);
        }
        (rps, latency)
    }

    #[test]
    fn a_roomy_server_is_held_at_the_rate() {
        assert!((settle(10_000.0).0 - 2000.0).abs() <= 20.0);
    }

    #[test]
    fn a_saturated_server_is_held_at_the_latency_target() {
        assert!((settle(1000.0).1 - 0.075).abs() < 0.004);
    }
}
