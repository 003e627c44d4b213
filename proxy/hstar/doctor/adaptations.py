"""What hstar changes in each model's requests, so that its server takes them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from hstar.adaptations import Adaptation
from hstar.dialects.fit.forms import adaptations_for
from hstar.doctor.diagnosis import Finding, Level
from hstar.learning.evidence import Evidence
from hstar.store.rows import LedgerRow
from hstar.telemetry.account import Account
from hstar.telemetry.display import plural


def of_adaptations(rows: Sequence[LedgerRow], profiles: Sequence[Evidence]) -> Iterator[Finding]:
    """A profile also knows of those that no recent turn needed, and of counts, which are no turns."""
    made: dict[str, Counter[Adaptation]] = defaultdict(Counter)
    for model in dict.fromkeys(row.model_used for row in rows if row.adaptations):
        made[model] = Account([row for row in rows if row.model_used == model]).adaptations
    for profile in profiles:
        made[profile.identity.model].update(dict.fromkeys(adaptations_for(profile.support), 0))
    for model, counts in made.items():
        for adaptation, turns in sorted(counts.items()):
            lately = f", on {plural(turns, 'recent request')}" if turns else ""
            yield Finding(Level.OK, "adaptation", f"Model {model}: {adaptation}{lately}. {adaptation.told}")
