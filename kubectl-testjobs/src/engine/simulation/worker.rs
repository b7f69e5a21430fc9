//! A model of a worker, of the connection that gives it orders, and of the readers of its log.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;

use super::World;
use super::api::Message;
use super::model::process;
use super::pod::Pod;
use super::process::Act;
use crate::engine::{Evidence, Input, News};
use crate::journal::turn_name;
use crate::model::since;
use crate::observe::{Container, JobView};
use crate::worker::{Order, TurnEnd};

const IDLE: Duration = Duration::from_secs(90);
const GIVES_UP: Duration = Duration::from_secs(80);

#[derive(Default)]
pub struct Worker {
    /// The position of its pod in the model.
    pub pod: usize,
    input: Connection,
    orders: VecDeque<Order>,
    heard_at: Timestamp,
    given_back: u32,
    running: Option<Running>,
    log: Vec<News>,
    /// By driver, how far it has read, and whether it has yet to be told that it has caught up.
    readers: BTreeMap<u32, (usize, bool)>,
    pub leaked: bool,
    /// The names of its turns, and whether the log has all of each.
    pub turns: Vec<(String, bool)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Connection {
    #[default]
    None,
    Open(u32),
    /// Nothing gets through, and neither side is told.
    Dead,
    Closed,
}

struct Running {
    number: u32,
    hand: u32,
    began: Timestamp,
    due: Timestamp,
    holder: usize,
    /// Rotation took its beginning.
    unseen: bool,
}

impl World {
    /// The position of a pod's worker, which begins when it is first needed.
    fn worker_of(&mut self, pod: &str) -> usize {
        let pod = self.model.pods.iter().position(|it| it.view.name == pod).unwrap();
        let known = self.workers.iter().position(|worker| worker.pod == pod);
        known.unwrap_or_else(|| {
            self.workers.push(Worker { pod, heard_at: self.now, ..Worker::default() });
            self.workers.len() - 1
        })
    }

    pub(super) fn connect(&mut self, driver: u32, pod: &str, attach: bool) {
        let index = self.worker_of(pod);
        let worker = &mut self.workers[index];
        worker.readers.insert(driver, (0, !attach));
        if attach {
            assert!(worker.input == Connection::None, "a second attach");
            worker.input = Connection::Open(driver);
            worker.log.push(News::Ready);
        }
    }

    pub(super) fn order(&mut self, driver: u32, job: &str, order: &Order) {
        let pods = &self.model.pods;
        let open =
            |it: &&mut Worker| pods[it.pod].view.job == job && it.input == Connection::Open(driver);
        self.workers.iter_mut().filter(open).for_each(|it| it.orders.push_back(order.clone()));
    }

    /// Ends the connections of the drivers that are `gone`.
    pub(super) fn hang_up(&mut self, gone: impl Fn(u32) -> bool) {
        for index in 0..self.workers.len() {
            if matches!(self.workers[index].input, Connection::Open(driver) if gone(driver)) {
                let dead = self.happens(3.0);
                self.workers[index].input =
                    if dead { Connection::Dead } else { Connection::Closed };
            }
        }
    }

    pub(super) fn advance_workers(&mut self) {
        let is_new =
            |pod: &&Pod| pod.worker.is_some() && matches!(pod.view.test, Container::Running(_));
        let running = self.model.pods.iter().filter(is_new).map(|pod| pod.view.name.clone());
        for name in running.collect::<Vec<_>>() {
            self.worker_of(&name);
        }
        for index in 0..self.workers.len() {
            let mut worker = std::mem::take(&mut self.workers[index]);
            self.break_connection(&mut worker);
            let pod = &self.model.pods[worker.pod];
            let (lost_at, gone) = (pod.node_lost_at, pod.gone);
            if pod.is_running()
                && lost_at.is_none()
                && pod.kill.is_none()
                && pod.worker.unwrap().code.is_none()
            {
                let code = self.work(&mut worker);
                self.model.pods[worker.pod].worker.as_mut().unwrap().code = code;
            }
            if let Some(running) = &worker.running {
                self.model.pods[running.holder].node_lost_at = lost_at;
            }
            for driver in worker.readers.keys().copied().collect::<Vec<_>>() {
                let readable = lost_at.is_none() && !gone;
                if !self.happens(3.0) {
                    self.read(&mut worker, driver, readable);
                }
            }
            self.workers[index] = worker;
        }
    }

    fn break_connection(&mut self, worker: &mut Worker) {
        let Connection::Open(driver) = worker.input else { return };
        worker.heard_at = self.now;
        if !self.happens(0.6) {
            return;
        }
        worker.input = Connection::Dead;
        if self.rng.random_bool(0.5) {
            worker.input = Connection::Closed;
            self.tell(driver, worker, News::Detached(None));
        }
    }

    fn tell(&mut self, driver: u32, worker: &Worker, news: News) {
        let job = self.model.pods[worker.pod].view.job.clone();
        self.send_after(Message::Reply(driver, Input::Worker(job, Box::new(news))), Duration::ZERO);
    }

    fn read(&mut self, worker: &mut Worker, driver: u32, readable: bool) {
        let (from, catching_up) = worker.readers.get(&driver).copied().unwrap_or_default();
        let to = if readable { worker.log.len() } else { from };
        worker.readers.insert(driver, (to, false));
        for news in &worker.log[from..to] {
            self.tell(driver, worker, news.clone());
        }
        if catching_up {
            self.tell(driver, worker, News::CaughtUp);
        }
    }

    pub(super) fn collect_worker(&mut self, driver: u32, pod: &str) {
        let index = self.worker_of(pod);
        let mut worker = std::mem::take(&mut self.workers[index]);
        let pod = &self.model.pods[worker.pod];
        let (job, readable) = (pod.view.job.clone(), !pod.gone && pod.node_lost_at.is_none());
        if worker.input == Connection::Open(driver) {
            worker.input = Connection::Closed;
        }
        self.read(&mut worker, driver, readable);
        worker.readers.remove(&driver);
        if let Some(running) = worker.running.as_ref().filter(|it| readable && !it.unseen) {
            self.tell(driver, &worker, News::Cut(self.evidence(running.holder)));
        }
        let own = Evidence { log: readable, log_incomplete: !readable, ..Evidence::default() };
        self.send_after(Message::Reply(driver, Input::Collected(job, own)), Duration::ZERO);
        self.workers[index] = worker;
    }

    fn evidence(&self, holder: usize) -> Evidence {
        let framework = self.scenario.plan.parts[0].framework.as_ref();
        let reading = framework.map(|_| self.model.pods[holder].process.log());
        Evidence { log: true, reading: reading.unwrap_or_default(), ..Evidence::default() }
    }

    /// Returns its exit code, if it ends.
    fn work(&mut self, worker: &mut Worker) -> Option<i32> {
        if worker.running.is_some() {
            return self.go_on(worker);
        }
        loop {
            match worker.orders.pop_front() {
                Some(Order::Run { turn, hand, patience }) if hand > worker.given_back => {
                    let name = turn_name(&self.model.pods[worker.pod].view.job, turn.number);
                    let job = JobView { name: name.clone(), ..JobView::default() };
                    let process = process(&self.scenario, &turn.tests, &self.model.pods);
                    let mut holder = Pod::new(&job, 0, process, self.now);
                    (holder.view.name, holder.gone) = (name.clone(), true);
                    let (number, unseen) = (turn.number, self.happens(0.3));
                    let (began, due) = (self.now, self.now + patience);
                    worker.running = Some(Running {
                        number,
                        hand,
                        began,
                        due,
                        holder: self.model.pods.len(),
                        unseen,
                    });
                    self.model.pods.push(holder);
                    worker.turns.push((name, false));
                    worker.log.extend((!unseen).then_some(News::Began(turn, Some(self.now))));
                    return if self.rng.random_bool(0.5) { self.go_on(worker) } else { None };
                }
                Some(Order::Leave) => break,
                Some(_) => {}
                None if worker.input == Connection::Closed => break,
                None if since(worker.heard_at, self.now) >= IDLE => break,
                None => return None,
            }
        }
        worker.log.extend((worker.input != Connection::None).then_some(News::Leaving));
        Some(worker.leaked.into())
    }

    fn go_on(&mut self, worker: &mut Worker) -> Option<i32> {
        let (running, resident) = (worker.running.as_ref().unwrap(), self.scenario.is_resident());
        if self.now >= running.due && worker.given_back < running.hand {
            worker.given_back = running.hand;
            worker.log.push(News::Yielded(running.hand));
        }
        let process = &mut self.model.pods[running.holder].process;
        let Some(mut code) = process.step(self.now) else {
            return (since(running.began, self.now) >= GIVES_UP).then_some(0);
        };
        let out_of_memory = process.did(Act::OutOfMemory);
        if resident && (out_of_memory || process.did(Act::Crash) || process.did(Act::ExitEarly)) {
            self.model.pods[worker.pod].worker.as_mut().unwrap().out_of_memory = out_of_memory;
            return Some(code);
        } else if resident {
            worker.leaked |= process.did(Act::Leak);
            code = process.did(Act::Fail).into();
            process.own_exit = Some(code);
            worker.log.push(News::Wants(running.number));
        }
        let (lost, at) = (self.happens(0.3), Some(self.now));
        let end = if out_of_memory { TurnEnd::OutOfMemory } else { TurnEnd::Exited(code) };
        let news = match (running.unseen, lost) {
            (true, _) => News::Over(running.number),
            (_, true) => {
                let evidence = Evidence { log_incomplete: true, ..Evidence::default() };
                News::Ended { end: TurnEnd::Lost, at, evidence }
            }
            _ => News::Ended { end, at, evidence: self.evidence(running.holder) },
        };
        worker.turns.last_mut().unwrap().1 = !running.unseen && !lost;
        worker.log.push(news);
        (worker.running, worker.heard_at) = (None, self.now);
        self.model.pods[worker.pod].worker.as_mut().unwrap().out_of_memory = out_of_memory;
        out_of_memory.then_some(0)
    }
}
