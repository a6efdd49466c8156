import signal
from contextlib import ExitStack, closing

import pytest

from driver.node import SDK_053, SDK_054, SDK_055
from driver.processes import TIMEOUT, in_parallel
from driver.rowcast import Database, Plugin
from driver.story import Story


class Run:
    """The story, indexed three times while it is played, by processes that are killed on the way."""

    def __init__(self, node, folder, streamed, stack):
        self.node, self.folder, self.stack = node, folder, stack
        self.story = Story(node, self.interrupt)
        self.files, self.rpc = (Database(str(folder / f"{name}.db")) for name in ["files", "rpc"])
        self.plugin = streamed
        # The home only mends the state after a kill. Every transaction has to come through the stream.
        command = Plugin(folder, node.home, "--history", "--no-transactions", "--db", streamed.target)
        self.command = stack.enter_context(closing(command))
        self.followers = {}

    def play(self):
        self.start_node()
        for name in "files", "rpc":
            self.follow(name)
        self.story.play()
        # A block's results are proven by the next header, so the RPC's follower is one block behind.
        end = self.story.heights["end"]
        for name, follower in self.followers.items():
            getattr(self, name).wait_for_blocks(end, follower)
        self.files.wait_for(end, self.followers["files"])
        self.plugin.wait_for(end, self.node.service)
        self.node.service.stop()
        # For the commands that need the lock of the node's database.
        self.stopped = self.node.copy(self.folder / "stopped")
        self.restart_node()

    def restart_node(self):
        assert self.launched.has_ended(within=TIMEOUT)
        self.start_node()

    def start_node(self):
        self.launched = self.command.launched_by(self.stack.enter_context(self.node.start(**self.command.env)))
        self.node.advance(1)

    def follow(self, name):
        source, *options = {
            "files": [self.node.home, "--transactions", "--history", "--from", 1],
            "rpc": [self.node.rpc_url],
        }[name]
        follower = getattr(self, name).follow(source, self.folder / f"{name}.log", *options)
        self.followers[name] = self.stack.enter_context(follower)

    def interrupt(self, transactions):
        """At every third transaction, one of the followers is killed. The node is restarted twice."""
        if transactions % 3 == 0:
            name = "rpc" if transactions % 2 else "files"
            self.followers[name].check()
            self.followers[name].stop(signal.SIGKILL)
            self.follow(name)
        if transactions not in (2, 10):
            return
        # A block that the node commits while its plugin dies is never streamed. Let that be an empty one.
        self.node.advance(2)
        if transactions == 2:
            self.node.service.stop()
        else:
            self.launched.kill()
            self.node.service.process.wait(TIMEOUT)
        self.restart_node()


@pytest.fixture(scope="package", params=[SDK_053, SDK_054, SDK_055], ids=lambda release: release.program)
def release(request):
    return request.param


@pytest.fixture(scope="package")
def run(release, genesis, second_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("story")
    with ExitStack() as stack:
        run = Run(genesis(release).copy(folder), folder, second_database(), stack)
        run.play()
        yield run
        for follower in run.followers.values():
            follower.check()


@pytest.fixture(scope="package")
def story(run):
    return run.story


@pytest.fixture(scope="package")
def shown(story):
    """Each transaction as `query tx` shows it, by its hash."""
    return in_parallel(lambda hash: story.node.query("tx", hash), (sent["hash"] for sent in story.transactions))


@pytest.fixture(params=["files", "plugin"])
def database(request, run):
    """Each that has the state."""
    return getattr(run, request.param)


@pytest.fixture(params=["files", "rpc", "plugin"])
def blocks(request, run):
    """Each that has the blocks."""
    return getattr(run, request.param)
