//! Successful demonstrations, and their file: a magic number, a version, then bincode.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bincode::serde::decode_from_std_read;
use serde::{Deserialize, Serialize};
use subgoal_engine::{BoxError, Status};
use subgoal_learn::store::{Draft, Format};

use crate::{Error, Observation, World};

const MAGIC: &[u8; 8] = b"SUBGDEMO";
const FORMAT: Format = Format::new("demonstrations", 2);

/// The largest file that is read.
const MOST_BYTES: usize = 1 << 30;

/// The steps that are recorded after a subgoal is complete.
const AFTERWARDS: usize = 6;

/// One subgoal carried out well, from any point on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Demonstration {
    pub(crate) frames: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frame {
    pub observation: Observation,
    pub action: Vec<f32>,
    pub done: bool,
}

impl Demonstration {
    /// Records the [expert](World::expert) of `world` at `subgoal`. It is none if the world fails, or if that takes
    /// more than `longest` control steps.
    pub fn record<W: World + ?Sized>(
        world: &mut W,
        subgoal: &W::Subgoal,
        seed: u64,
        longest: usize,
    ) -> Result<Option<Self>, BoxError> {
        let (mut demonstration, mut afterwards) = (Self::default(), 0);
        while afterwards < AFTERWARDS {
            let (action, is_complete) = world.expert(subgoal, seed)?;
            demonstration.push(world.observe(subgoal)?, action.clone(), is_complete);
            afterwards += usize::from(is_complete);
            match world.act(&action)? {
                Status::Open if demonstration.len() <= longest => {}
                Status::Goal => break,
                _ => return Ok(None),
            }
        }
        Ok(Some(demonstration))
    }

    /// Adds a control step: what was seen, what was then done, and whether the subgoal was already complete.
    /// Record a few steps past the end, so that the done signal has examples.
    pub fn push(&mut self, observation: Observation, action: Vec<f32>, done: bool) {
        self.frames.push(Frame { observation, action, done });
    }

    /// For each control step: what was seen, what was done, and whether the subgoal was complete.
    pub fn steps(&self) -> impl Iterator<Item = (&Observation, &[f32], bool)> {
        self.frames.iter().map(|frame| (&frame.observation, &frame.action[..], frame.done))
    }

    /// Its control steps.
    pub fn len(&self) -> usize {
        self.frames.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }
}

/// Writes demonstrations. An older file at `path` stays whole until the new one is.
pub fn write_demonstrations(path: &Path, demonstrations: &[Demonstration]) -> Result<(), Error> {
    let mut draft = Draft::new(path)?;
    draft.write(|mut file| {
        file.write_all(MAGIC)?;
        file.write_all(&FORMAT.version().to_le_bytes())?;
        bincode::serde::encode_into_std_write(demonstrations, &mut file, bincode::config::standard())
            .map(drop)
            .map_err(io::Error::other)
    })?;
    Ok(draft.commit()?)
}

/// The skill, the features, the origin, the action and whether it is done.
type FrameOfVersion1 = (String, Vec<f32>, Vec<f32>, Vec<f32>, bool);

fn from_version_1(stored: Vec<Vec<FrameOfVersion1>>) -> Vec<Demonstration> {
    let frame = |(skill, features, origin, action, done): FrameOfVersion1| Frame {
        observation: Observation::new(skill, features).with_origin(origin),
        action,
        done,
    };
    stored
        .into_iter()
        .map(|frames| Demonstration { frames: frames.into_iter().map(frame).collect() })
        .collect()
}

/// Reads demonstrations.
pub fn read_demonstrations(path: &Path) -> Result<Vec<Demonstration>, Error> {
    let unreadable = |cause| subgoal_learn::Error::Read { path: path.to_owned(), cause };
    let unusable = |cause: String| subgoal_learn::Error::Unusable { path: path.to_owned(), cause };
    let too_large = |what| {
        unusable(format!("{what} is past the limit of {MOST_BYTES} bytes in a file of demonstrations"))
    };
    let mut file = File::open(path).map_err(unreadable)?;
    let mut header = Vec::new();
    file.by_ref().take(12).read_to_end(&mut header).map_err(unreadable)?;
    let version = header.strip_prefix(MAGIC).and_then(|rest| rest.try_into().ok()).map(u32::from_le_bytes);
    let version = version.ok_or_else(|| unusable("this is not a file of demonstrations".into()))?;
    FORMAT.check(version).map_err(unusable)?;
    if file.metadata().map_err(unreadable)?.len() > MOST_BYTES as u64 {
        return Err(too_large("its size").into());
    }
    let config = bincode::config::standard().with_limit::<MOST_BYTES>();
    let body = &mut io::BufReader::new(file);
    let decoded = match version {
        1 => decode_from_std_read(body, config).map(from_version_1),
        _ => decode_from_std_read(body, config),
    };
    Ok(decoded.map_err(|error| match error {
        bincode::error::DecodeError::LimitExceeded => too_large("what it claims to hold"),
        _ => unusable(format!("the file is truncated or damaged ({error})")),
    })?)
}
