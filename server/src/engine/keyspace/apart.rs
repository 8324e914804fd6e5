//! Runs a handler, unchanged, on another thread: in a keyspace of its own that holds frozen copies
//! of the keys that its request names. What it changed there is then carried over.

use resp::Reply;
use store::{Entry, Key, Parcel};

use super::{Change, Happening, Keyspace};
use crate::command::{Context, Errand, Finish, Handler, KeptRequest, Leeway, Outcome};
use crate::engine::Rewrite;

impl Context<'_> {
    /// For a handler that has returned [`crate::command::Error::TAKES_LONG`].
    #[cold]
    pub(in crate::engine) fn continue_elsewhere(&mut self) {
        let Some(Handler::Data(handler)) = self.args.command().handler else {
            unreachable!("only data commands have a context")
        };
        let (mut keys, request) = (Parcel::default(), KeptRequest::of(self.args));
        for (index, _) in self.args.command().find_keys(*self.args).unwrap_or_default() {
            self.keys.peek(self.args.key(index)).into_iter().for_each(|entry| keys.push(entry));
        }
        let (config, now, access) = (self.config.clone(), self.now, self.keys.access);
        let (may_read_any_key, mut rng) = (self.may_read_any_key, self.rng.fork());
        // An AOF or a replica may begin to want the effects before the errand ends.
        let (mut effects, mut reply) = (Rewrite::wanted(), Reply::default());
        reply.set_protocol(self.reply.protocol());

        let work = move || -> Finish {
            let mut apart = Keyspace::new(1);
            apart.set_time(now);
            (apart.access, apart.keeps_expired, apart.journal.wants_changes) = (access, true, true);
            apart.set_marks_use(true);
            // A key that is named twice is there once.
            let _ = apart.databases[0].insert_all(&keys);
            apart.footprint = apart.databases[0].footprint();
            let outcome = handler(&mut Context {
                args: request.args(),
                keys: &mut apart,
                reply: &mut reply,
                effects: &mut effects,
                config: &config,
                rng: &mut rng,
                now,
                leeway: Leeway::None,
                may_read_any_key,
                in_script: false,
                wait: None,
            });
            let changes = apart.changed_keys(&keys);
            effects.share();
            Box::new(move |cx, is_intact| {
                // A stream's bookkeeping changes no version, but does replace a frozen value.
                let is_overtaken = || keys.iter().any(|entry| !cx.keys.holds_frozen(entry));
                if !is_intact || (!changes.is_empty() && is_overtaken()) {
                    cx.keys.discard((keys, changes, reply, effects));
                    cx.may_read_any_key = may_read_any_key;
                    return handler(cx);
                }
                cx.keys.discard(keys);
                changes.into_iter().try_for_each(|changed| changed.carry_over(cx.keys))?;
                match cx.effects.is_wanted() {
                    true => *cx.effects = effects,
                    false => cx.keys.discard(effects),
                }
                // A long reply is not copied.
                reply.pass_on(cx.reply);
                outcome
            })
        };
        self.run_errand(Errand { work: Box::new(work), is_remote: false });
    }
}

struct Changed {
    name: Vec<u8>,
    /// Empty if the key is gone.
    value: Parcel,
    change: Change,
}

impl Changed {
    fn carry_over(self, keys: &mut Keyspace) -> Outcome {
        let written = keys.write(Key::new(&self.name), |slot| {
            match self.value.iter().next() {
                Some(entry) => slot.put_entry(entry),
                None => _ = slot.remove(),
            }
            Ok(self.change)
        });
        written.map(drop)
    }
}

impl Keyspace {
    fn holds_frozen(&self, frozen: Entry<'_>) -> bool {
        self.view(Key::new(frozen.key())).is_some_and(|entry| entry.shares_object_with(frozen))
    }

    /// Among them are streams in which only a time was noted, which is no change.
    fn changed_keys(&self, before: &Parcel) -> Vec<Changed> {
        let mut changes: Vec<_> = (self.journal.records())
            .filter_map(|record| match record.happening {
                Happening::Changed(change, ..) if !change.is_reclaim() => {
                    Some((record.key, change))
                }
                _ => None,
            })
            .collect();
        if changes.is_empty() {
            let touched = before.iter().filter(|&entry| !self.holds_frozen(entry));
            changes.extend(touched.map(|entry| (entry.key(), Change::NONE)));
        }
        let with_value = |(name, change): (&[u8], _)| {
            let mut value = Parcel::default();
            self.database().get(Key::new(name)).into_iter().for_each(|entry| value.push(entry));
            Changed { name: name.into(), value, change }
        };
        changes.into_iter().map(with_value).collect()
    }
}
