"""Write the two simulated examples in medvqa/examples: `python -m assets.make_examples`."""

from PIL import Image, ImageDraw, ImageFont

from medvqa.files.photo import open_photo
from medvqa.teaching.cases import EXAMPLES
from medvqa.teaching.simulation import with_exudates

CLUSTERS = [
    [(1075, 560), (1130, 640), (1040, 480), (1110, 905)],
    [(790, 640), (835, 710), (805, 790), (735, 815), (905, 650), (1010, 520)],
]

for case, centres in zip(EXAMPLES[1:], CLUSTERS, strict=True):
    picture = Image.fromarray(with_exudates(open_photo(EXAMPLES[0].path).pixels, centres))
    ImageDraw.Draw(picture).text((20, 20), "Simulated\nexudates", fill="white", font=ImageFont.load_default(36))
    picture.save(case.path, quality=92)
