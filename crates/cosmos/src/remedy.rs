use rowcast_engine::Diagnostic;

pub(crate) type Warning = Diagnostic<Remedy>;
pub(crate) type Warnings = Vec<Warning>;

/// What a caller can change to get past an error or a warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Let the gap policy pass missing blocks.
    AllowGaps,
    /// Let the gap policy begin in the middle of a stream.
    AllowPartial,
    /// Reconcile the tables with a newer state.
    Resync,
    /// Add a node's database or a snapshot, and reconcile the tables with it.
    ResyncFromState,
    /// Add a node's database, from which the missing blocks can be read.
    GiveNode,
    /// Add a node's database or a snapshot.
    GiveState,
    /// Read blocks from the RPC of a node that has kept them.
    GiveArchive,
    /// Give the API key for the RPC address of this index, or correct it.
    GiveApiKey(usize),
    /// Make fewer calls to the RPC in a second.
    LowerRate,
    /// Do not read the node's transactions.
    SkipTransactions,
    /// Begin the blocks at this height.
    BeginAt(u64),
    /// Index a whole state with these settings.
    IndexState,
    /// Follow the node's database.
    FollowNode,
    /// Index the trusted height first, and then follow without its hash.
    FollowAfterwards,
    /// Write to another database or schema.
    UseAnotherDatabase,
    /// Compare the tables with a node's state.
    Verify,
    /// Trust the app hash in the header of this block.
    GiveAppHash(u64),
    /// Correct the trusted app hash, or give none.
    CheckAppHash,
    /// Correct the first height, or give none.
    CheckFrom,
    /// Correct the names of the selected stores.
    CheckStores,
    /// Correct the names of the modules whose versions are set.
    CheckModuleVersions,
    /// Read this height, or say which one a snapshot has.
    SetHeight(Option<u64>),
    /// Read only these stores.
    SelectStores(Vec<String>),
    /// Read these stores too.
    AddStores(Vec<String>),
    /// Load the definition of the message that a layout names.
    LoadDefinitions,
    /// Name the app's own memory stores.
    NameMemoryStores,
    /// Set the chain's address prefix.
    SetPrefix,
    /// Set the version of this module, or of whichever is wrong.
    SetModuleVersion(Option<String>),
    /// Unpack an archive with this shell command, which makes the folder `node`, and index what is in that.
    Unpack(String),
    /// Export the state with the node's binary, migrate the export to SDK 0.40, and index that.
    MigrateExport,
    /// Read the output of this shell command, which is a plain tar or an export, from standard input.
    Decompress(String),
    /// Pack the node again, with the files that its links point to in their place.
    PackLinkTargets,
    /// If the archive is split into parts, read them one after the other from standard input.
    JoinParts,
    /// Download the archive again.
    DownloadAgain,
    /// Point `TMPDIR` at a folder that can be written to and has room.
    MoveScratch,
    /// Ask for the node's transactions.
    ReadBlocks,
    /// Have the node's binary write a state-sync snapshot.
    ExportSnapshot,
    /// Have the node write state-sync snapshots while it runs.
    EnableSnapshots,
    /// Have the node's binary write a genesis export, and read that.
    ExportGenesis,
    /// Read the node's snapshots folder.
    GiveSnapshots,
    /// Do not follow, and reconcile the tables with each newer snapshot.
    IndexEachSnapshot,
    /// Have a node launch the plugin.
    LaunchFromNode,
}
