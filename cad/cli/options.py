"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cad.findings import DicomObject, Format, OperatingPoint, Preset

Inputs = Annotated[list[Path], Argument(metavar="INPUT", help="Image files, or folders to walk.", readable=False)]
Data = Annotated[list[Path], Argument(metavar="DATA", help="Folders with images.csv and lesions.csv.")]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")]
Json = Annotated[bool, Option("--json", help="Print JSON on stdout, and nothing else there.")]
Formats = Annotated[
    list[Format] | None,
    Option("--format", metavar="NAME", help=f"{', '.join(Format)}; repeatable. [default: all but dicom and coco]"),
]
DicomObjects = Annotated[
    list[DicomObject] | None,
    Option("--dicom-object", metavar="NAME", help=f"Write only this one of {', '.join(DicomObject)}; repeatable."),
]
Weights = Annotated[
    Path | None, Option("--weights", metavar="DIR", help="Your own models; the shipped ones fill the gaps.")
]
PresetOption = Annotated[Preset, Option("--preset", help="`paper` scores with BreastNet-SVM alone.")]
Point = Annotated[OperatingPoint, Option("--operating-point", help="More lesions found, or fewer false marks.")]
MinConfidence = Annotated[
    float | None, Option("--min-confidence", metavar="X", help="0 to 1; shows marks from this confidence on.")
]
Config = Annotated[Path | None, Option("--config", metavar="FILE", help="YAML that overrides the shipped settings.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", help="Worker processes. [default: the cores, up to 8]")
]
Device = Annotated[str, Option("--device", metavar="NAME", help="cpu, cuda, cuda:N, directml or coreml.")]
Cluster = Annotated[str | None, Option("--cluster", metavar="ADDRESS", help="A Dask scheduler, as in tcp://head:8786.")]
RegionsFile = Annotated[
    Path | None, Option("--regions", metavar="FILE", help="A table of boxes, or an earlier stage's results.")
]
WholeImageModel = Annotated[
    str | None,
    Option("--model", metavar="NAME|DIR", help="A whole-image classifier: ultrasound, histology, or one of yours."),
]
ExamTable = Annotated[
    Path | None, Option("--exams", metavar="TABLE", help="Groups files without headers: image, exam, side, view.")
]
Identifiers = Annotated[
    bool, Option("--identifiers", help="Add the patient id, accession number, study UID and date to the tables.")
]
Label = Annotated[str, Option("--label", metavar="COLUMN", help="With --model: the column that holds the class.")]
OneBox = Annotated[str | None, Option("--box", metavar="X0,Y0,X1,Y1", help="One region, in pixels.")]
Crop = Annotated[bool, Option("--crop", help="Each input is a crop of one lesion.")]
