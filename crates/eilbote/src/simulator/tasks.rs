//! An executor on virtual time: ready tasks run in random order, and when none is, the clock jumps to the next timer.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use crate::util::clock::Clock;

/// No scenario comes near this unless something waits for ever.
const TIME_LIMIT: Duration = Duration::from_secs(4 * 3600);
const FIRST_TIMESTAMP: i64 = 1_800_000_000_000;
/// The id of the future that [`run`] is given.
const MAIN: usize = usize::MAX;

type Task = Pin<Box<dyn Future<Output = ()>>>;

struct Executor {
    start: Instant,
    now: Instant,
    clock: Arc<Mutex<(Instant, i64)>>,
    tasks: Vec<Option<(Task, Waker)>>,
    ready: Vec<usize>,
    timers: BTreeMap<(Instant, u64), Waker>,
    next_timer: u64,
}

impl Executor {
    fn new() -> Self {
        let now = Instant::now();
        let clock = Arc::new(Mutex::new((now, FIRST_TIMESTAMP)));
        Self { start: now, now, clock, tasks: Vec::new(), ready: Vec::new(), timers: BTreeMap::new(), next_timer: 0 }
    }

    fn advance(&mut self) -> Option<Waker> {
        let ((time, _), waker) = self.timers.pop_first()?;
        let time = time.max(self.now);
        let millis = |time: Instant| (time - self.start).as_millis() as i64;
        let clock = &mut *self.clock.lock().unwrap();
        *clock = (time, clock.1 + millis(time) - millis(self.now));
        self.now = time;
        Some(waker)
    }
}

thread_local! {
    static EXECUTOR: RefCell<Executor> = RefCell::new(Executor::new());
}

struct TaskId(usize);

impl Wake for TaskId {
    fn wake(self: Arc<Self>) {
        EXECUTOR.with_borrow_mut(|it| it.ready.push(self.0));
    }
}

/// Starts over, and returns the clock for the producer.
pub fn reset() -> Clock {
    EXECUTOR.set(Executor::new());
    Clock::Virtual(EXECUTOR.with_borrow(|it| it.clock.clone()))
}

/// Drops the tasks that are left. Their destructors may wake others, so the executor must not be borrowed then.
pub fn clear() {
    drop(EXECUTOR.with_borrow_mut(|it| std::mem::take(&mut it.tasks)));
}

pub fn now() -> Instant {
    EXECUTOR.with_borrow(|it| it.now)
}

pub fn elapsed() -> Duration {
    EXECUTOR.with_borrow(|it| it.now - it.start)
}

pub fn wall_clock() -> i64 {
    EXECUTOR.with_borrow(|it| it.clock.lock().unwrap().1)
}

pub fn shift_wall_clock(millis: i64) {
    EXECUTOR.with_borrow(|it| it.clock.lock().unwrap().1 += millis);
}

pub fn spawn(task: impl Future<Output = ()> + 'static) {
    EXECUTOR.with_borrow_mut(|it| {
        let id = it.tasks.len();
        it.tasks.push(Some((Box::pin(task), Arc::new(TaskId(id)).into())));
        it.ready.push(id);
    });
}

/// Runs until `main` has ended and no other task can move on.
pub fn run(main: impl Future<Output = ()>) {
    let (mut main, waker) = (Some(pin!(main)), Waker::from(Arc::new(TaskId(MAIN))));
    waker.wake_by_ref();
    loop {
        let pick = |it: &mut Executor| fastrand::choice(0..it.ready.len()).map(|at| it.ready.swap_remove(at));
        match EXECUTOR.with_borrow_mut(pick) {
            Some(MAIN) => drop(main.take_if(|main| main.as_mut().poll(&mut Context::from_waker(&waker)).is_ready())),
            Some(id) => poll(id),
            None => match EXECUTOR.with_borrow_mut(Executor::advance) {
                Some(waker) if elapsed() < TIME_LIMIT => waker.wake(),
                timer => return assert!(main.is_none() && timer.is_none(), "something waits for ever"),
            },
        }
    }
}

fn poll(id: usize) {
    if let Some((mut task, waker)) = EXECUTOR.with_borrow_mut(|it| it.tasks[id].take())
        && task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
    {
        EXECUTOR.with_borrow_mut(|it| it.tasks[id] = Some((task, waker)));
    }
}

struct Timer((Instant, u64));

impl Drop for Timer {
    fn drop(&mut self) {
        EXECUTOR.with_borrow_mut(|it| it.timers.remove(&self.0));
    }
}

/// Even if `time` has passed, all tasks that are ready run first.
pub async fn sleep_until(time: Instant) {
    let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
    let timer = Timer(EXECUTOR.with_borrow_mut(|it| {
        it.next_timer += 1;
        it.timers.insert((time, it.next_timer), waker);
        (time, it.next_timer)
    }));
    poll_fn(
        |_| if EXECUTOR.with_borrow(|it| it.timers.contains_key(&timer.0)) { Poll::Pending } else { Poll::Ready(()) },
    )
    .await;
}

pub async fn sleep(duration: Duration) {
    sleep_until(now() + duration).await;
}

/// Gives up on `future` after `patience`.
pub async fn within<T>(patience: Duration, future: impl Future<Output = T>) -> Option<T> {
    let timeout = async {
        sleep(patience).await;
        None
    };
    futures_lite::future::or(async { Some(future.await) }, timeout).await
}

/// Items for the one task that waits for them.
pub struct Queue<T> {
    pub items: RefCell<VecDeque<T>>,
    waiter: Cell<Option<Waker>>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { items: RefCell::default(), waiter: Cell::default() }
    }
}

impl<T> Queue<T> {
    pub fn push(&self, item: T) {
        self.items.borrow_mut().push_back(item);
        self.waiter.take().into_iter().for_each(Waker::wake);
    }

    pub async fn filled(&self) {
        poll_fn(|cx| {
            self.waiter.set(Some(cx.waker().clone()));
            if self.items.borrow().is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    pub async fn pop(&self) -> T {
        self.filled().await;
        self.items.borrow_mut().pop_front().unwrap()
    }
}
