"""Writes the made-up data of the examples beside their specs: python examples/generate.py"""

import gzip
import sys
import wave
from pathlib import Path

import numpy as np

import tensorfmt

# Each digit's lit segments, and the pixels of each segment in an 8 x 8 picture.
SEGMENTS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
PIXELS = {
    "a": np.s_[0, 2:6],
    "b": np.s_[0:4, 5],
    "c": np.s_[3:7, 5],
    "d": np.s_[6, 2:6],
    "e": np.s_[3:7, 2],
    "f": np.s_[0:4, 2],
    "g": np.s_[3, 2:6],
}


def draw_digits(rng, count):
    labels = rng.integers(0, 10, count, np.int32)
    images = rng.integers(0, 4, (count, 8, 8), np.uint8)
    for image, label in zip(images, labels, strict=True):
        for segment in SEGMENTS[label]:
            image[PIXELS[segment]] = rng.integers(9, 17)
        image[:] = np.roll(image, (rng.integers(0, 2), rng.integers(-1, 2)), (0, 1))
    return images, labels


def write_lines(path, rows, delimiter=",", encoding="utf-8"):
    text = "".join(delimiter.join(map(str, row)) + "\n" for row in rows).encode(encoding)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text, mtime=0) if path.suffix == ".gz" else text)


def click(rng):
    counts = [f"{rng.zipf(1.6) % 5000 - 2}.0" for _ in range(13)]
    ids = [f"{(rng.zipf(1.4) % 300 + 1) * (2654435761 + 2 * i) % 2**32:08x}" for i in range(26)]
    return [int(rng.random() < 0.25), *("" if rng.random() < 0.15 else c for c in counts + ids)]


def visit(rng):
    sessions = [rng.zipf(1.3, rng.integers(1, 12)) % 500 for _ in range(rng.integers(1, 9))]
    texts = [" ".join(map(str, session)) for session in sessions]
    user, target = f"u{rng.integers(300)}", rng.zipf(1.3) % 500
    return [user, "|".join(texts), " ".join(texts), target, rng.integers(2)]


def review(rng):
    stars, thing = rng.integers(1, 6), rng.choice(["kettle", "lamp", "radio"])
    text = f'"The {thing} is ""{"fine" if stars > 2 else "loud"}"", mostly.\nIt came on time."'
    return ["five" if rng.random() < 0.01 else stars, text, rng.integers(5, 90)]


def write_movies(folder, rng):
    """Each group of viewers has its own taste in genres. User 300 is in no list of users."""
    genres = np.array(["Action", "Comedy", "Drama", "Horror", "Musical", "Western"])
    tastes, groups = rng.normal(size=(6, len(genres))), rng.integers(0, 6, 301)
    users = [
        [user, "FM"[groups[user] % 2], [18, 35, 50][groups[user] // 2], user % 21, f"{user:05}"]
        for user in range(1, 300)
    ]
    kinds = [rng.permutation(len(genres))[: rng.integers(1, 5)] for _ in range(201)]
    words = ["Été à Noël", "Señor Müller", 'The "Crème": A Café', "Ångström, Again"]
    movies = [
        [movie, f"{words[movie % 4]} {movie} ({1930 + movie % 70})", "|".join(genres[kinds[movie]])]
        for movie in range(1, 201)
    ]
    ratings = []
    for user, movie in zip(rng.integers(1, 301, 6000), rng.integers(1, 201, 6000), strict=True):
        liking = tastes[groups[user], kinds[movie][:3]].sum() + rng.normal(0, 0.3)
        stars = int(np.clip(round(3 + liking), 1, 5))
        ratings.append([user, movie, stars, rng.integers(970_000_000, 980_000_000)])
    for name, rows in {"users": users, "movies": movies, "ratings": ratings}.items():
        write_lines(folder / f"{name}.dat", rows, "::", "latin-1")


def write_sounds(folder, rng):
    for number in range(40):
        pitch, hertz = [("low", 220), ("high", 880)][number % 2]
        turns = np.arange(rng.integers(2000, 4000)) * rng.normal(hertz, 20) / 8000
        (folder / pitch).mkdir(parents=True, exist_ok=True)
        with wave.open(str(folder / f"{pitch}/{number}.wav"), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes((np.sin(2 * np.pi * turns) * 20_000).astype("<i2").tobytes())


def generate(folder):
    rng = np.random.default_rng(0)
    for part in range(2):
        images, labels = draw_digits(rng, 100)
        tensorfmt.write_tensor(folder / f"dumps/x-{part}.csv", images / np.float32(16), "rml-csv")
        tensorfmt.write_tensor(folder / f"dumps/y-{part}.csv", labels, "rml-csv")
    images, labels = draw_digits(rng, 2000)
    write_lines(folder / "digits/data/digits.csv.gz", np.c_[images.reshape(-1, 64), labels])
    for number, (image, label) in enumerate(zip(*draw_digits(rng, 200), strict=True)):
        path = folder / f"tensor-folder/data/{['even', 'odd'][label % 2]}/{number}.csv"
        tensorfmt.write_tensor(path, image, "rml-csv")
    for day in range(2):
        write_lines(folder / f"clicks/data/day_{day}.gz", (click(rng) for _ in range(1000)), "\t")
    write_lines(folder / "sequences/data/visits.txt", (visit(rng) for _ in range(2000)), ";")
    kinds = rng.integers(0, 3, 150)
    flowers = [[*np.round(rng.normal(3 + kind, 0.4, 4), 1), kind] for kind in kinds]
    write_lines(
        folder / "flowers/data/flowers.csv", [[150, 4, "short", "middling", "tall"], *flowers]
    )
    reviews = [["stars", "text", "price"], *(review(rng) for _ in range(500))]
    write_lines(folder / "reviews/data/reviews.csv", reviews)
    write_lines(
        folder / "wide/data/photos.csv", np.c_[[0, 1, 1], rng.integers(0, 256, (3, 150_528))]
    )
    write_movies(folder / "movies/data", rng)
    write_sounds(folder / "sounds/data", rng)


if __name__ == "__main__":
    generate(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parent))
