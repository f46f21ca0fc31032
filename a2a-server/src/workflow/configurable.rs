//! A future that takes options until it is first polled.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use anyhow::Result;
use futures::future::BoxFuture;

type Start<'a, Options, T> = Box<dyn FnOnce(Options) -> BoxFuture<'a, Result<T>> + Send + 'a>;

/// A step, question, approval or call that has not begun. Set its options, and then await it.
#[must_use = "nothing happens until this is awaited"]
pub struct Configurable<'a, Options, T> {
    pub(super) options: Options,
    start: Option<Start<'a, Options, T>>,
    running: Option<BoxFuture<'a, Result<T>>>,
}

impl<'a, Options: Default, T> Configurable<'a, Options, T> {
    pub(super) fn new<Running>(start: impl FnOnce(Options) -> Running + Send + 'a) -> Self
    where
        Running: Future<Output = Result<T>> + Send + 'a,
    {
        Self {
            options: Options::default(),
            start: Some(Box::new(|options| Box::pin(start(options)))),
            running: None,
        }
    }
}

impl<Options: Default + Unpin, T> Future for Configurable<'_, Options, T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if let Some(start) = self.start.take() {
            let options = std::mem::take(&mut self.options);
            self.running = Some(start(options));
        }
        match &mut self.running {
            Some(running) => running.as_mut().poll(context),
            None => Poll::Pending,
        }
    }
}

impl<Options: fmt::Debug, T> fmt::Debug for Configurable<'_, Options, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.options.fmt(formatter)
    }
}
