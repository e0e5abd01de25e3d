//! The chores of an open console or a leading server: mirroring the backends, following changes
//! to `config.toml`, and keeping to the retention.

use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::config::{Config, ConfigFile};
use super::deliver::tell_of_unconfirmed;
use crate::model::mirrored::Health;
use crate::model::time::Period;
use crate::queue::{Administer as _, Engine};

const LOOK_AT_CONFIG: Duration = Duration::from_secs(2);
/// How long quitting waits for decisions that are on their way.
const LAST_DELIVERY: Duration = Duration::from_secs(10);

pub struct Mirroring {
    pub health: watch::Receiver<Vec<Health>>,
    running: watch::Sender<()>,
    task: JoinHandle<()>,
    purging: JoinHandle<()>,
}

impl Mirroring {
    pub fn start(file: ConfigFile, mut config: Config, queue: Engine) -> Self {
        let (running, mut quit) = watch::channel(());
        let purging = tokio::spawn(keep_to_retention(file.clone(), queue.clone()));
        let first = config.mirrors(&queue).map(|mirrors| mirrors.health().borrow().clone());
        let (publish, health) = watch::channel(first.unwrap_or_default());
        let task = tokio::spawn(async move {
            while let Ok(mirrors) = config.mirrors(&queue) {
                // A file that is broken, or half saved, changes nothing here. Nor can another process use it.
                let newer =
                    || file.read().ok().filter(|newer| !newer.backends().eq(config.backends()));
                let ((current, stop), mut health) = (watch::channel(()), mirrors.health());
                let watch = async {
                    let _current = current;
                    loop {
                        publish.send_if_modified(|known| {
                            std::mem::replace(known, health.borrow_and_update().clone()) != *known
                        });
                        tokio::select! {
                            _ = health.changed() => {}
                            _ = quit.changed() => return None,
                            () = tokio::time::sleep(LOOK_AT_CONFIG) => if let Some(newer) = newer() {
                                return Some(newer);
                            },
                        }
                    }
                };
                let is_current = || newer().is_none();
                let (next, ()) = tokio::join!(watch, mirrors.run(stop, &is_current));
                publish.send_replace(mirrors.health().borrow().clone());
                let Some(next) = next else { return };
                config = next;
            }
        });
        Self { health, running, task, purging }
    }

    /// Sends what has just been decided, and says what is still unconfirmed.
    pub async fn finish(mut self) {
        drop(self.running);
        self.purging.abort();
        let _ = tokio::time::timeout(LAST_DELIVERY, &mut self.task).await;
        self.task.abort();
        self.health
            .borrow()
            .iter()
            .for_each(|health| tell_of_unconfirmed(&health.name, health.unconfirmed));
    }
}

/// Each round rewrites the database, so there is one a day. One that fails is made up by the next.
async fn keep_to_retention(file: ConfigFile, queue: Engine) {
    loop {
        // Read each time: erasing by a period that has since been lengthened cannot be undone.
        if let Some(retention) = file.read().ok().and_then(|config| config.retention) {
            let _ = queue.purge_older_than(retention).await;
        }
        tokio::time::sleep(Period::minutes(24 * 60).duration()).await;
    }
}
