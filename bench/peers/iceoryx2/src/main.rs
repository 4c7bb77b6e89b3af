//! One side of an iceoryx2 case: lossless publish-subscribe of slices, with an event for a receiver that sleeps.
//! The arguments are in drivers/peers.cpp, the talk in harness/sides.hpp, and the loops in harness/loops.hpp.
use std::error::Error;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use iceoryx2::port::update_connections::UpdateConnections;
use iceoryx2::port::{listener::Listener, notifier::Notifier};
use iceoryx2::port::{publisher::Publisher, subscriber::Subscriber};
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::{event, publish_subscribe};

type Outcome<T> = Result<T, Box<dyn Error>>;

const LAST_NUMBER: u64 = u64::MAX;
const PACE: Duration = Duration::from_micros(400);

struct Port {
    words: usize,
    spins: bool,
    publisher: Publisher<ipc::Service, [u64], ()>,
    subscriber: Subscriber<ipc::Service, [u64], ()>,
    notifier: Notifier<ipc::Service>,
    listener: Listener<ipc::Service>,
    number: u64,
}

type Services = (
    publish_subscribe::PortFactory<ipc::Service, [u64], ()>,
    event::PortFactory<ipc::Service>,
);

fn open(node: &Node<ipc::Service>, name: &str, depth: usize) -> Outcome<Services> {
    let name: ServiceName = name.try_into()?;
    let samples = node
        .service_builder(&name)
        .publish_subscribe::<[u64]>()
        .max_publishers(1)
        .max_subscribers(1)
        .history_size(0)
        .subscriber_max_buffer_size(depth)
        .enable_safe_overflow(false)
        .open_or_create()?;
    Ok((
        samples,
        node.service_builder(&name).event().open_or_create()?,
    ))
}

fn cpu_percent(cpu: ProcessTime, start: Instant) -> f64 {
    100.0 * cpu.elapsed().as_secs_f64() / start.elapsed().as_secs_f64()
}

impl Port {
    fn send(&self, number: u64) -> Outcome<()> {
        let mut sample = self.publisher.loan_slice_uninit(self.words)?;
        sample.payload_mut()[0].write(number);
        // SAFETY: the receiver reads the first word alone.
        if unsafe { sample.assume_init() }.send()? != 1 {
            return Err("iceoryx2 dropped a message".into());
        }
        if !self.spins {
            self.notifier.notify()?;
        }
        Ok(())
    }

    fn send_next(&mut self) -> Outcome<()> {
        self.number += 1;
        self.send(self.number)
    }

    fn receive(&self) -> Outcome<u64> {
        loop {
            if let Some(sample) = self.subscriber.receive()? {
                return Ok(sample[0]);
            }
            if !self.spins {
                self.listener.blocking_wait(|_| {})?;
            }
        }
    }

    /// False at the end of a slice.
    fn receive_next(&mut self) -> Outcome<bool> {
        match self.receive()? {
            LAST_NUMBER => Ok(false),
            got if got == self.number + 1 => {
                self.number = got;
                Ok(true)
            }
            got => Err(format!("got number {got} after {}", self.number).into()),
        }
    }

    fn send_stream(&mut self, duration: Duration, paced: bool) -> Outcome<String> {
        let (cpu, start) = (ProcessTime::now(), Instant::now());
        let mut due = start;
        while start.elapsed() < duration {
            if paced {
                due += PACE;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
            }
            for _ in 0..if paced { 1 } else { 1024 } {
                self.send_next()?;
            }
        }
        self.send(LAST_NUMBER)?;
        Ok(if paced {
            format!("sender_cpu_percent {}", cpu_percent(cpu, start))
        } else {
            String::new()
        })
    }

    fn receive_stream(&mut self, paced: bool) -> Outcome<String> {
        self.receive_next()?;
        let (cpu, start, first) = (ProcessTime::now(), Instant::now(), self.number);
        while self.receive_next()? {}
        let rate = (self.number - first) as f64 / start.elapsed().as_secs_f64();
        Ok(if paced {
            format!(
                "receiver_cpu_percent {} per_s {rate}",
                cpu_percent(cpu, start)
            )
        } else {
            format!("million_per_s {}", rate / 1e6)
        })
    }

    fn ping(&mut self, duration: Duration, times: &mut Vec<Duration>) -> Outcome<String> {
        times.clear();
        let mut before = Instant::now();
        let end = before + duration;
        while before < end {
            self.send(self.number + 1)?;
            self.receive_next()?;
            let after = Instant::now();
            times.push(after - before);
            before = after;
        }
        self.send(LAST_NUMBER)?;
        times.sort_unstable();
        let half = |percent: usize| times[times.len() * percent / 100].as_nanos() / 2;
        Ok(format!("p50_ns {} p99_ns {}", half(50), half(99)))
    }

    fn echo(&mut self) -> Outcome<String> {
        while self.receive_next()? {
            self.send(self.number)?;
        }
        Ok(String::new())
    }
}

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [measure, size, depth, seconds, side, wait, name] = &arguments[..] else {
        return Err("usage: iceoryx2-driver MEASURE SIZE DEPTH SECONDS SIDE WAIT NAME".into());
    };
    let (first, depth) = (side == "0", depth.parse()?);
    let duration = Duration::from_secs_f64(seconds.parse()?);
    let words = size.parse::<usize>()? / 8;

    set_log_level(LogLevel::Error);
    let node = NodeBuilder::new()
        .signal_handling_mode(SignalHandlingMode::Disabled)
        .create::<ipc::Service>()?;
    let forth = open(&node, &format!("{name}/forth"), depth)?;
    let back = open(&node, &format!("{name}/back"), depth)?;
    let (output, input) = if first { (forth, back) } else { (back, forth) };
    let mut port = Port {
        words,
        spins: wait == "spin",
        publisher: output
            .0
            .publisher_builder()
            .initial_max_slice_len(if first || measure == "latency" {
                words
            } else {
                1
            })
            .backpressure_strategy(BackpressureStrategy::RetryUntilDelivered)
            .create()?,
        subscriber: input.0.subscriber_builder().create()?,
        notifier: output.1.notifier_builder().create()?,
        listener: input.1.listener_builder().create()?,
        number: 0,
    };
    // A publisher drops what does not fit until its subscriber has connected, which that does as it looks.
    while input.0.dynamic_config().number_of_publishers() == 0
        || output.0.dynamic_config().number_of_subscribers() == 0
    {
        std::thread::yield_now();
    }
    port.publisher.update_connections()?;
    port.subscriber.update_connections()?;

    println!("ready");
    let mut times = Vec::new();
    for line in std::io::stdin().lines() {
        if line? != "go" {
            break;
        }
        let figures = match (measure.as_str(), first) {
            ("latency", true) => port.ping(duration, &mut times),
            ("latency", false) => port.echo(),
            (_, true) => port.send_stream(duration, measure == "cpu"),
            (_, false) => port.receive_stream(measure == "cpu"),
        };
        println!("{}", figures?);
    }
    Ok(())
}
