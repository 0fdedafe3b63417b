//! The reasons for which hookwright may refuse a sound revision. Each has a remedy, after which the upgrade must work.

/// [`Model::has_obstacle`](crate::model::Model::has_obstacle) says when each of these is justified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    LostSecret,
    /// After a restore, nothing shows that the stored value was given, and the revision gives another.
    GivenValueOfUnknownOrigin,
    MistypedAnnotation,
    UnreadableOwner,
}

impl Obstacle {
    /// The obstacle that the log of a failed Job names.
    pub fn named_in(log: &str) -> Option<Self> {
        let error = log.lines().rfind(|line| line.contains("ERROR"))?;
        let signs = [
            ("has been lost", Self::LostSecret),
            ("the given value of the key smtp differs", Self::GivenValueOfUnknownOrigin),
            ("correct the annotation", Self::MistypedAnnotation),
            ("it may own data", Self::UnreadableOwner),
        ];
        signs.into_iter().find(|(words, _)| error.contains(words)).map(|(_, obstacle)| obstacle)
    }

    pub fn event(self) -> &'static str {
        match self {
            Self::LostSecret => "an upgrade stopped for a lost Secret",
            Self::GivenValueOfUnknownOrigin => "an upgrade stopped for a given value after a restore",
            Self::MistypedAnnotation => "an upgrade stopped for a mistyped annotation",
            Self::UnreadableOwner => "an upgrade stopped for an owner that it could not read",
        }
    }
}
