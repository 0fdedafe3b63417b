//! What can happen to a release, and a seeded generator of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use fastrand::Rng;

use crate::support::helm::Helm;

/// The ConfigMaps that move between the chart and the plan.
pub const MOVABLE: [&str; 3] = ["a", "b", "c"];
/// A ConfigMap that a third party has made, and that plans may add to.
pub const FOREIGN: &str = "foreign";
/// The custom resources that plans apply. [`TENANT`] has no namespace, and the others are Widgets.
pub const RESOURCES: [&str; 3] = ["w1", "w2", TENANT];
pub const TENANT: &str = "tenant";
/// A third party's Widget, which a stage of `post` may delete.
pub const DELETE_TARGET: &str = "for-delete";
const KEYS: [&str; 3] = ["x", "y", "z"];
const PULL_SECRETS: [&str; 2] = ["mine-1", "mine-2"];

pub type Data = BTreeMap<&'static str, u8>;
/// ConfigMaps by name.
pub type ConfigMaps = BTreeMap<&'static str, Data>;

/// The chart and the plan of one revision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    pub chart: ConfigMaps,
    pub plan: ConfigMaps,
    /// The custom resources that the plan applies.
    pub resources: BTreeSet<&'static str>,
    /// The entries that the plan adds to a list of a third party's ServiceAccount.
    pub pull_secrets: BTreeSet<&'static str>,
    pub features: BTreeSet<Feature>,
    /// The `rotation` value of the CA.
    pub rotation: u8,
    /// The user's value for the keys that have `given`. 0 stands for none.
    pub given: u8,
    pub fault: Option<Fault>,
    /// Whether this version of the chart has no hookwright, and renders the password itself.
    pub is_plain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Password,
    Ca,
    /// A stage applies a Secret, which the chart delivers as a file.
    StagedSecret,
    /// A stage applies a ConfigMap in another namespace, and the uninstall stages have a target there.
    OtherNamespace,
    Cleanup,
    /// A stage of `cleanup` deletes a third party's ConfigMap.
    CleanupStage,
    /// A stage of `postCleanup` deletes another one.
    PostCleanupStage,
    /// A stage of `post` deletes [`DELETE_TARGET`].
    DeleteStage,
    /// In an umbrella, the chart is installed under a second alias too. That has a plan of the same name.
    Twin,
    /// The Jobs may read objects of every kind, and so can follow any chain of owners.
    ExtraRules,
    /// The key that is only ever given has `replace: true`.
    ReplaceGiven,
}

impl Feature {
    pub const ALL: [Self; 11] = [
        Self::Password,
        Self::Ca,
        Self::StagedSecret,
        Self::OtherNamespace,
        Self::Cleanup,
        Self::CleanupStage,
        Self::PostCleanupStage,
        Self::DeleteStage,
        Self::Twin,
        Self::ExtraRules,
        Self::ReplaceGiven,
    ];
}

/// Where a revision is written to fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Pre,
    HelmApply,
    PostBeforeApply,
    PostAfterApply,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    None,
    Atomic,
    Force,
    /// `helm install --replace`, where Helm allows it.
    Replace,
    NoHooks,
    ReuseValues,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hooks {
    Run,
    Skip,
}

impl Hooks {
    pub fn flag(self) -> &'static str {
        if self == Self::Skip { "--no-hooks" } else { "" }
    }
}

/// Where the chart that uses hookwright is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Direct,
    /// It is a dependency of the installed chart, under two aliases.
    Umbrella,
}

/// A kind in a chain of owner references. No plan names a Gadget, so no Job may read one by default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChainKind {
    ConfigMap,
    Widget,
    Gadget,
    Tenant,
    Claim,
    Namespace,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// An install or an upgrade, whichever is due.
    Deploy(Revision, Flag),
    /// To the revision this many before the latest, or else to the oldest.
    Rollback(usize, Hooks),
    Uninstall {
        keeps_history: bool,
        hooks: Hooks,
    },
    /// A second release adds a key to these ConfigMaps and to the password's Secret.
    DeployNeighbour(BTreeSet<&'static str>),
    UninstallNeighbour,
    /// A second release, whose plan has the same name and has uninstall stages, is installed and uninstalled.
    TryNamesake,
    /// A chart with uninstall stages is rendered, and applied with kubectl.
    ApplyRendering {
        is_server_side: bool,
    },
    AddKey(&'static str),
    AddListEntry,
    ChangeValues(&'static str),
    Delete(&'static str),
    DeleteOtherNamespace,
    /// A typing mistake in each of hookwright's annotations on the CA's Secret that hold JSON.
    MistypeAnnotations {
        in_a_key: bool,
    },
    /// A controller creates objects of these kinds, each owned by the one before. The last one holds data.
    AttachData {
        owner: &'static str,
        chain: Vec<ChainKind>,
    },
    /// The password's Secret is deleted. Once an upgrade stops for that, it is restored, or new values are asked for.
    LoseSecret {
        has_backup: bool,
    },
    LoseInventory,
    /// Every object gets a new UID. With a manager, that owns all fields, and without one, nobody does.
    Restore {
        manager: Option<&'static str>,
    },
}

#[derive(Clone)]
pub struct History {
    pub helm: Helm,
    pub layout: Layout,
    pub steps: Vec<Step>,
    /// What is deployed twice at the end, and then uninstalled.
    pub last: Revision,
}

impl History {
    pub fn generate(seed: u64) -> Self {
        let mut generator = Generator { rng: Rng::with_seed(seed), revision: Revision::default(), deployed: 0 };
        generator.revision.features = Feature::ALL.into_iter().filter(|_| generator.rng.u8(..10) < 6).collect();
        generator.revision.resources = RESOURCES.into_iter().filter(|_| generator.rng.bool()).collect();
        (0..4).for_each(|_| generator.edit());
        let mut steps = if generator.rng.u8(..3) == 0 { generator.conversion() } else { Vec::new() };
        steps.extend((steps.len()..generator.rng.usize(8..=10)).map(|_| generator.step()));
        let layout = generator.pick(&[Layout::Direct, Layout::Direct, Layout::Umbrella]);
        generator.edit();
        Self { helm: Helm::BOTH[usize::from(seed % 2 == 1)], layout, steps, last: generator.revision }
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "with Helm {:?}, {:?}", self.helm, self.layout)?;
        for (index, step) in self.steps.iter().enumerate() {
            writeln!(f, "  {}. {step:?}", index + 1)?;
        }
        writeln!(f, "  at the end: {:?}", self.last)
    }
}

struct Generator {
    rng: Rng,
    revision: Revision,
    /// How many revisions there are to roll back to, roughly.
    deployed: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn any_config_map(&mut self) -> &'static str {
        self.pick(&["a", "b", "c", FOREIGN])
    }

    fn step(&mut self) -> Step {
        match self.rng.u8(..130) {
            0..75 | 100.. if self.deployed == 0 => self.deploy(),
            0..36 => self.deploy(),
            36..50 if self.deployed == 1 => self.deploy(),
            36..50 => Step::Rollback(self.rng.usize(1..=3), self.hooks()),
            50..62 => {
                self.deployed = 0;
                Step::Uninstall { keeps_history: self.rng.bool(), hooks: self.hooks() }
            }
            62..66 => Step::TryNamesake,
            66..69 => Step::LoseInventory,
            69..75 => Step::Restore { manager: self.pick(&[None, Some("velero")]) },
            75..81 => Step::DeployNeighbour([self.any_config_map(), FOREIGN].into()),
            81..83 => Step::UninstallNeighbour,
            83..85 => Step::ApplyRendering { is_server_side: self.rng.bool() },
            85..89 => Step::AddKey(self.any_config_map()),
            89..91 => Step::AddListEntry,
            91..93 => Step::ChangeValues(self.pick(&MOVABLE)),
            93..95 => Step::Delete(self.pick(&MOVABLE)),
            95..98 => Step::DeleteOtherNamespace,
            98..100 => Step::MistypeAnnotations { in_a_key: self.rng.bool() },
            100..120 => self.attach_data(),
            _ => Step::LoseSecret { has_backup: self.rng.bool() },
        }
    }

    fn hooks(&mut self) -> Hooks {
        self.pick(&[Hooks::Run, Hooks::Run, Hooks::Run, Hooks::Skip])
    }

    /// A first revision without hookwright, whose chart renders what the second revision's plan has.
    fn conversion(&mut self) -> Vec<Step> {
        self.revision.features.insert(Feature::Password);
        let mut plain = Revision { is_plain: true, chart: self.revision.chart.clone(), ..Revision::default() };
        for (name, data) in self.revision.plan.iter().filter(|(name, _)| **name != FOREIGN) {
            plain.chart.entry(name).or_default().extend(data);
        }
        self.deployed = 1;
        let (converted, flag) = self.next_revision();
        let flag = if converted.fault.is_none() && self.rng.bool() { Flag::NoHooks } else { flag };
        let mut steps = vec![Step::Deploy(plain, Flag::None), Step::Deploy(converted, flag)];
        steps.extend(self.rng.bool().then_some(Step::Rollback(1, Hooks::Run)));
        steps
    }

    /// Mostly, the next revision then drops the owner.
    fn attach_data(&mut self) -> Step {
        use ChainKind::{Claim, ConfigMap, Gadget, Namespace, Tenant, Widget};
        let planned = self.revision.plan.keys().filter(|name| **name != FOREIGN).chain(&self.revision.resources);
        let owner = self.pick(&planned.copied().chain([DELETE_TARGET]).collect::<Vec<_>>());
        let (links, data) = if owner == TENANT && self.rng.u8(..3) > 0 {
            (&[Tenant][..], Namespace)
        } else {
            (&[ConfigMap, Widget, Widget, Gadget][..], Claim)
        };
        let chain = (0..self.rng.usize(..=3)).map(|_| self.pick(links)).chain([data]).collect();
        if self.rng.u8(..4) > 0 {
            self.revision.plan.remove(owner);
            self.revision.resources.remove(owner);
        }
        Step::AttachData { owner, chain }
    }

    fn deploy(&mut self) -> Step {
        let (revision, flag) = self.next_revision();
        Step::Deploy(revision, flag)
    }

    fn next_revision(&mut self) -> (Revision, Flag) {
        (0..self.rng.usize(1..=3)).for_each(|_| self.edit());
        self.deployed += 1;
        self.revision.given = self.rng.u8(..4);
        let faults = [Fault::Pre, Fault::Pre, Fault::HelmApply, Fault::PostBeforeApply, Fault::PostAfterApply];
        let fault = if self.rng.u8(..10) < 3 { Some(self.pick(&faults)) } else { None };
        let flag = match fault {
            Some(_) => self.pick(&[Flag::None, Flag::Atomic]),
            None => self.pick(&[Flag::None, Flag::None, Flag::Force, Flag::Replace, Flag::NoHooks, Flag::ReuseValues]),
        };
        (Revision { fault, ..self.revision.clone() }, flag)
    }

    /// Makes one change, such as a maintainer would make between two versions of a chart.
    fn edit(&mut self) {
        let (name, key, value) = (self.pick(&MOVABLE), self.pick(&KEYS), self.rng.u8(1..=2));
        let (feature, entry) = (self.pick(&Feature::ALL), self.pick(&PULL_SECRETS));
        let resource = self.pick(&RESOURCES);
        let (choice, revision) = (self.rng.u8(..21), &mut self.revision);
        let (from, to) = if self.rng.bool() {
            (&mut revision.chart, &mut revision.plan)
        } else {
            (&mut revision.plan, &mut revision.chart)
        };
        match choice {
            0..4 => {
                from.entry(name).or_default().insert(key, value);
                // The chart and the plan may both have a key, but `validate` refuses two values for it.
                to.get_mut(name).and_then(|data| data.get_mut(key)).into_iter().for_each(|other| *other = value);
            }
            4..7 => {
                let moved = from.remove(name).unwrap_or([(key, value)].into());
                to.entry(name).or_default().extend(moved);
            }
            7..9 => {
                if let Some((key, value)) = from.get_mut(name).and_then(Data::pop_first) {
                    to.entry(name).or_default().insert(key, value);
                }
            }
            9 => drop(from.get_mut(name).and_then(Data::pop_last)),
            10 => drop(from.remove(name)),
            11 => drop((from.remove(name), to.remove(name))),
            12 => drop(revision.plan.insert(FOREIGN, [(key, value)].into())),
            13 => toggle(&mut revision.pull_secrets, entry),
            14..16 => toggle(&mut revision.features, feature),
            16..20 => toggle(&mut revision.resources, resource),
            _ => revision.rotation += 1,
        }
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, member: T) {
    if !set.remove(&member) {
        set.insert(member);
    }
}
