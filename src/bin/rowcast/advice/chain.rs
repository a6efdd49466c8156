//! Advice for the remedies of `rowcast_cosmos`.

use rowcast_cosmos::Remedy;

pub(super) fn advice(remedy: &Remedy) -> String {
    let advice = match remedy {
        Remedy::AllowGaps => "pass --allow-gaps to go on without those changes",
        Remedy::AllowPartial => {
            "pass --allow-partial for tables of only what changes from there on"
        }
        Remedy::Resync => {
            "pass --resync to reconcile the tables with a newer state, which leaves a hole in their history"
        }
        Remedy::ResyncFromState => "also give the node's home or a snapshot, with --resync",
        Remedy::GiveNode => "also give the node's home, to have that read from its database",
        Remedy::GiveState => "also give the node's home or a snapshot",
        Remedy::GiveArchive => "also give the RPC address of a node that has kept the blocks",
        Remedy::GiveApiKey(index) => &format!(
            "put the provider's key in the URL, or in {}=\"NAME: VALUE\"",
            rowcast_cosmos::RpcOptions::header_variable(*index)
        ),
        Remedy::LowerRate => "pass a lower --rate",
        Remedy::SkipTransactions => {
            "the state is indexed, and --no-transactions leaves the blocks alone"
        }
        Remedy::BeginAt(height) => &format!("pass --from {height}"),
        Remedy::IndexState => {
            "give these settings to `rowcast index`, with the node's home or a snapshot"
        }
        Remedy::FollowNode => "index the node's home with --follow instead",
        Remedy::FollowAfterwards => "index with --app-hash first, and then --follow without it",
        Remedy::UseAnotherDatabase => "give another --db, or in PostgreSQL another --schema",
        Remedy::Verify => "compare the tables with the node's home by `rowcast verify`",
        Remedy::GiveAppHash(block) => {
            &format!("pass the hash in the header of block {block} as --app-hash")
        }
        Remedy::CheckAppHash => "check --app-hash",
        Remedy::CheckFrom => "check --from",
        Remedy::CheckStores => "check --only",
        Remedy::CheckModuleVersions => "check --module-version",
        Remedy::SetHeight(Some(height)) => &format!("pass --height {height}"),
        Remedy::SetHeight(None) => "if it is another, pass --height",
        Remedy::SelectStores(stores) => &format!("read those with --only {}", stores.join(",")),
        Remedy::AddStores(stores) => &format!("add {} to --only", stores.join(",")),
        Remedy::LoadDefinitions => return super::advice(&rowcast::Remedy::LoadDefinitions),
        Remedy::NameMemoryStores => {
            "if a snapshot's app has memory stores of its own, name each with --memory-store"
        }
        Remedy::SetPrefix => "give the chain's prefix with --bech32-prefix",
        Remedy::SetModuleVersion(None) => "give its versions with --module-version",
        Remedy::SetModuleVersion(Some(module)) => &format!(
            "if you know that it has the layout of version N, pass --module-version {module}=N"
        ),
        Remedy::Unpack(command) => &format!(
            "if you trust it, unpack it, and index the folder that has the node's data or Temporal's histories:\n\n    {command}"
        ),
        Remedy::MigrateExport => {
            "write the state to a file with `<node binary> export`, convert that with the `migrate` command \
             of the chain's first binary on SDK 0.40 or later, and index the genesis file that it prints"
        }
        Remedy::Decompress(command) => &format!(
            "if it packs Temporal's histories, unpack it and index the folder. If it packs a node's files or a genesis export, run:\n\n    {command} | rowcast index -"
        ),
        Remedy::PackLinkTargets => {
            "pack it again with `tar -h --hard-dereference`, which stores the files in place of their links"
        }
        Remedy::JoinParts => {
            "if it is one part of a split download, join them: `cat PART... | rowcast index -`"
        }
        Remedy::DownloadAgain => "download it again",
        Remedy::MoveScratch => "set TMPDIR to a folder on a disk with room for the node's database",
        Remedy::ReadBlocks => "`rowcast index` reads those with --transactions",
        Remedy::ExportSnapshot => {
            "stop the node, run `<node binary> snapshots export` if it has that command, and index its home again"
        }
        Remedy::EnableSnapshots => {
            "set snapshot-interval under [state-sync] in its app.toml, restart it, and index its home again once it has written one"
        }
        Remedy::ExportGenesis => {
            "stop the node, and index the JSON that `<node binary> export` writes"
        }
        Remedy::GiveSnapshots => "index the node's data/snapshots folder instead",
        Remedy::IndexEachSnapshot => {
            "leave out --follow, and run it again with --resync whenever the node has written a newer one"
        }
        Remedy::LaunchFromNode => {
            "start the node with COSMOS_SDK_ABCI=\"exec rowcast plugin ...\", and in its app.toml, under \
             [streaming.abci], set plugin = \"abci\", keys = [\"*\"] and stop-node-on-err = true"
        }
    };
    advice.to_owned()
}
