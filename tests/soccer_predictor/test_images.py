"""The abstraction of eq. 33, against a slow reference."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from soccer_predictor import Frames, SoccerError, Trail, draw, draw_game


def reference(frames, fade):
    def pixel(place):
        x, y = place.astype(float)
        return np.clip([y + 36, x * 96 / 105 + 48], 0, [71, 95]).astype(int) + 3

    image, images = np.zeros((3, 72, 96)), []
    for t in range(len(frames)):
        now = np.zeros((3, 78, 102))
        ours, theirs = frames.players[t]
        for channel, places in enumerate([ours, frames.ball[t : t + 1], theirs]):
            for place in places[~np.isnan(places[:, 0])]:
                now[channel, *pixel(place)] += 255
        dot = {0: (0, 0), 2: (-3, -3), 5: (0, 3), 7: (3, 0)}[frames.heading[t]]
        cross = [(0, 1), (0, -1), (1, 0), (-1, 0)]
        if frames.team[t] == 0 and not np.isnan(frames.ball[t, 0]):
            for offset in cross:
                now[1, *(pixel(frames.ball[t]) + offset)] += 60
        for offset in [*cross, dot]:
            now[0, *(pixel(frames.active[t]) + offset)] += 128
        image = np.minimum(now[:, 3:-3, 3:-3] + np.floor(fade * image), 255)
        images.append(image)
    return np.array(images)


@pytest.fixture
def crowd(frames):
    """Players who overlap, stand still, vanish and leave the pitch."""
    rng = np.random.default_rng(0)
    places = rng.uniform(-60, 60, (23, 2)) + rng.normal(0, 0.6, (40, 23, 2)).cumsum(axis=0)
    places[:, 1], places[:, 2], places[10:20, 20:] = places[:, 0], (3, 3), np.nan
    places = places.astype(np.float32)
    return replace(
        frames("aaaaaa..x." * 4),
        players=places[:, :22].reshape(40, 2, 11, 2),
        ball=places[:, 22],
        active=places[:, 3],
        heading=rng.choice([0, 2, 5, 7], 40),
    )


@pytest.mark.parametrize("fade", [0, 0.5, 0.75, 255 / 256])
def test_images_saturate_and_fade_as_the_reference_does(crowd, fade):
    np.testing.assert_array_equal(draw(crowd, fade), reference(crowd, fade))


def test_the_ball_is_the_brightest_green_as_the_cnn_assumes(frames):
    ball = np.random.default_rng(0).normal(0, 0.3, (300, 2)).cumsum(axis=0)
    game = frames("a" * 300, ball)
    now, green = draw(game, 0)[:, 1], draw(game)[:, 1]
    np.testing.assert_array_equal(green == 255, now == 255)


def test_each_game_of_a_batch_has_its_own_trail_until_it_is_reset(crowd):
    trail = Trail(2)
    for t in range(10):
        trail.reset(np.array([False, t == 7]))
        images = trail.update(Frames.join([crowd[t : t + 1], crowd[t + 20 : t + 21]]))
    np.testing.assert_array_equal(images, [draw(crowd[:10])[-1], draw(crowd[27:30])[-1]])


def test_a_game_is_drawn_once_and_never_overwritten(crowd, tmp_path):
    draw_game(crowd, tmp_path / "a.gif", start=1, seconds=0.5)
    draw_game(crowd, tmp_path / "a.png", start=1)
    with Image.open(tmp_path / "a.gif") as film, Image.open(tmp_path / "a.png") as still:
        assert film.n_frames == 5
        red = np.asarray(still)[3::6, 3::6, 0]
    assert red[39, 50] == 255
    with pytest.raises(SoccerError, match="never overwritten"):
        draw_game(crowd, tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.jpg", {}, "must end in"),
        ("a.png", {"start": 9}, "from 0 to 3.9 s"),
        ("a.gif", {"seconds": 0}, "seconds must"),
        ("a.gif", {"fade": 1}, "fade must"),
    ],
)
def test_refusals(crowd, tmp_path, name, options, message):
    with pytest.raises(SoccerError, match=message):
        draw_game(crowd, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
