"""Write the SAE suites' texts: sentences made by filling in templates.

Running it again gives the same files. `sentences` also supplies the demo SAE's training texts.
"""

import random
import re
from pathlib import Path

WORDS = {
    "name": "Anna, Omar, Lucy, Peter, Maria, David, Sara, James, Nina, Tom",
    "relative": "mother, father, sister, brother, uncle, aunt, cousin, neighbour",
    "job": "doctor, teacher, farmer, lawyer, nurse, pilot, painter, engineer",
    "animal": "dog, cat, horse, fox, rabbit, sheep, owl, crow, duck, salmon",
    "colour": "red, blue, green, yellow, black, white, brown, grey",
    "day": "Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday",
    "month": "January, March, April, June, July, September, October, December",
    "number": "two, three, four, five, six, ten, twelve, twenty",
    "year": "1848, 1914, 1950, 1969, 1984, 1999, 2008, 2020",
    "unit": "minutes, hours, days, weeks, months, years",
    "city": "Paris, London, Rome, Berlin, Tokyo, Cairo, Madrid, Chicago",
    "country": "France, Italy, Japan, Brazil, Canada, India, Kenya, Norway",
    "vehicle": "train, bus, car, boat, plane, bicycle",
    "place": "river, bridge, market, station, harbour, forest, library, school",
    "moved": "walked, ran, drove, hurried, wandered, returned",
    "said": "said, wrote, claimed, admitted, warned, explained",
    "feeling": "happy, tired, angry, worried, calm, proud",
    "weather": "rain, snow, wind, fog, frost, thunder",
    "thing": "coat, door, box, chair, lamp, book, window, bag",
    "money": "prices, wages, taxes, rents, profits, debts",
    "changed": "rose, fell, doubled, collapsed, recovered, stalled",
    "cook": "Roast, Simmer, Fry, Toast, Sear, Steam, Grill, Braise",
    "food": "onions, carrots, lentils, mushrooms, potatoes, beans, peppers, leeks",
    "pan": "pan, pot, skillet, oven, wok",
    "done": "golden, tender, crisp, soft, fragrant, browned",
    "spice": "salt, pepper, lemon, butter, garlic, cumin, thyme, vinegar",
}
TEMPLATES = [
    "On {day}, {name} {moved} to the {place} with a {colour} {thing}.",
    "The {job} {said} that the {vehicle} from {city} was {number} {unit} late.",
    "In {month} {year}, {money} {changed} in {country} and {changed} in {country}.",
    "My {relative} keeps a {colour} {animal} and a {animal} near the {place}.",
    "After {number} {unit} of {weather}, the {job} felt {feeling} and {moved} home.",
    "Did {name} take the {vehicle} to {city} on {day}, or wait until {month}?",
    "When the {weather} stopped, a {animal} {moved} past the {colour} {thing}.",
    "Her {relative}, a {job} in {city}, {said} that {money} {changed} in {year}.",
    "They were {feeling} because {name} left the {thing} on a {vehicle} in {country}.",
    "{cook} the {food} in a hot {pan} until {done}, then finish with {spice}.",
    "{cook} the {food} for {number} minutes, then add {spice} and a little {spice}.",
    "Once the {food} are {done}, stir in the {spice} and let the {pan} cool.",
]


def sentences(count: int) -> list[str]:
    """The first `count` of one fixed sequence of distinct sentences."""
    rng = random.Random(0)
    made: dict[str, None] = {}
    while len(made) < count:
        template = rng.choice(TEMPLATES)
        text = re.sub(r"{(\w+)}", lambda slot: rng.choice(WORDS[slot[1]].split(", ")), template)
        made[re.sub(r"\ba (?=[aeiou])", "an ", text)] = None
    return list(made)


GRADED = 1500
"""The suites read only the first so many. The demo SAE is trained on later ones."""

if __name__ == "__main__":
    for name, count in {"hierarchy.txt": GRADED, "drift.txt": 500}.items():
        Path(__file__).with_name(name).write_text("\n".join(sentences(count)) + "\n")
