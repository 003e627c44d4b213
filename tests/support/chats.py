"""A long chat in which facts come up in passing, and questions about them that use other words."""

import random

from tests.support.histories import assistant, user

# Who says it, the sentence, and a later question that it answers.
FACTS = [
    ("user", "We adopted a greyhound last spring and named him Pascal.", "What is my greyhound called?"),
    ("user", "My sister Ines is allergic to walnuts.", "Which nuts can't my sister eat?"),
    ("user", "The boiler was serviced on the ninth of March.", "When did we have the boiler looked at?"),
    ("user", "I keep the spare key under the blue watering can.", "Remind me where the spare key is."),
    ("user", "Our landlord raised the rent to 1,340 a month.", "How much do I pay the landlord now?"),
    ("user", "I studied geology in Tromsø before I moved.", "Do you remember what I studied?"),
    ("user", "My daughter's violin lessons are on Thursdays.", "Which day does she have violin?"),
    ("user", "The car failed its inspection because of a cracked mirror.", "Why didn't the car pass?"),
    ("user", "I ran the half marathon in an hour and fifty-two.", "What was my time in the race?"),
    ("user", "Grandfather left me a brass sextant.", "What did I inherit from my grandfather?"),
    (
        "assistant",
        "For sourdough, bake at 245 degrees with the lid on.",
        "How hot should the sourdough oven be?",
    ),
    ("assistant", "The night train to Vienna leaves from platform six.", "Which platform is it for Vienna?"),
    ("assistant", "Prune the apricot in August, never in winter.", "You said when to cut back the apricot?"),
    ("assistant", "A good first telescope is a six-inch Dobsonian.", "Which telescope did you recommend?"),
    ("assistant", "Soak the stained linen in cold water and salt.", "How do I get that stain out again?"),
    ("assistant", "Passports take eleven weeks to renew.", "How long is the wait for a new passport?"),
    (
        "assistant",
        "Read Middlemarch first, and then Daniel Deronda.",
        "Which novel did you suggest starting with?",
    ),
    ("assistant", "The tyres want 2.4 bar at the front.", "What pressure do the front tyres need?"),
    ("assistant", "Rest the sprained ankle for ten days.", "How many days off for my ankle?"),
    (
        "assistant",
        "Use lime mortar on the garden wall, since cement cracks it.",
        "What mortar was it for the wall?",
    ),
]
_SUBJECTS = (
    "my sister|the landlord|our neighbour|the car|the garden|my daughter|the train|the kitchen|the oven"
    "|the wall|a friend from work|the weekend|the winter|the front room|my grandfather|the dog next door"
    "|the key question"
)
_PREDICATES = (
    "takes more time than I would like|has been on my mind all day|needs a plan for next month"
    "|is worth a look|turned out better than expected|could wait a few weeks|is a good place to start"
    "|came up again at dinner|will pay off in the long run|makes for a long day"
    "|is easier with cold water at hand|was called off twice"
)


def long_chat(seed, exchanges=70):
    """The messages, which end with a reply, and each fact with its question. Facts are in the first half."""
    rng = random.Random(seed)

    def small_talk(sentences):
        subjects, predicates = _SUBJECTS.split("|"), _PREDICATES.split("|")
        return [f"{rng.choice(subjects).capitalize()} {rng.choice(predicates)}." for _ in range(sentences)]

    places = dict(zip(rng.sample(range(1, exchanges // 2), len(FACTS)), FACTS, strict=True))
    messages = []
    for exchange in range(exchanges):
        for role, write, length in (("user", user, 7), ("assistant", assistant, 18)):
            sentences = small_talk(length)
            if exchange in places and places[exchange][0] == role:
                sentences.insert(rng.randrange(length), places[exchange][1])
            messages.append(write(" ".join(sentences)))
    return messages, [(fact, question) for _, fact, question in FACTS]
