"""Which scripts, functions and other targets this node can run, and which any node can."""

from ...errors import Invalid
from ...model.action import Work
from ...model.catalog import Catalog
from ...settings import Settings
from ...store.nodes import Node
from ...store.session import Session
from ...validation import unknown


class Capabilities:
    def __init__(self, node: Node, catalog: Catalog, settings: Settings) -> None:
        self._node = node
        self._catalog = catalog
        self._settings = settings
        self.refresh()
        #: The action types whose targets differ from node to node. Only these need a `check`.
        self.types_to_check = {name for name, known in node.offers.items() if known is not None}

    def refresh(self) -> None:
        for name, kind in self._catalog.work_types.items():
            targets = kind.targets(self._settings)
            self._node.offers[name] = None if targets is None else frozenset(targets)

    async def check(self, session: Session, action: Work) -> None:
        """Refuse a script or function that no node is known to have."""
        if self._node.has(action.type, action.target):
            return
        self.refresh()
        # Stopped nodes count, so that nothing is refused while one restarts.
        known = [self._node, *await session.nodes.read()]
        role = action.node.role
        if role and not any(role in node.roles for node in known):
            return  # The first node of that role may bring it.
        if not any(node.has(action.type, action.target) for node in known):
            names = {name for node in known for name in node.offers.get(action.type) or ()}
            raise Invalid("action.name", unknown(f"{action.type} name", action.target, names))
