"""Two live nodes have the same NODE_NAME."""

from tests.support.waiting import until

from .tools import PATIENCE, assert_works


def live_names(daemon):
    nodes = daemon.request("GET", "/api/nodes")[1]["nodes"]
    return [node["name"] for node in nodes if node["state"] == "live"]


def test_the_younger_takes_another_name_and_says_so(mysql_service):
    elder = mysql_service.daemon(NODE_NAME="twin")
    younger = mysql_service.daemon(NODE_NAME="twin")
    until(lambda: len(live_names(elder)) == 2, PATIENCE)
    assert live_names(elder)[0] == "twin"
    assert live_names(elder)[1] == younger.request("GET", "/info")[1]["node"] != "twin"
    assert "another live node has this NODE_NAME" in younger.log

    younger.stop()
    until(lambda: live_names(elder) == ["twin"], PATIENCE)
    assert_works(mysql_service)


def test_a_node_that_restarts_after_a_kill_keeps_its_name(sqlite_service):
    def seen_at():
        [node] = daemon.request("GET", "/api/nodes")[1]["nodes"]
        return node["seen_at"]

    sqlite_service.daemon(NODE_NAME="only").kill()
    daemon = sqlite_service.daemon(NODE_NAME="only")
    first = seen_at()
    until(lambda: seen_at() != first, PATIENCE)
    assert live_names(daemon) == ["only"]
