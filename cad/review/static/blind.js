// Blinded reading: nothing that the tool found or scored is shown until the exam is marked as read.

const NO_VERDICT = { assessment: null, score: null, density: null, suspicion: 0 };

// Also the order of the list would tell.
export const blindedRow = (row) =>
  row.is_read ? { ...row, suspicion: 0 } : { ...row, ...NO_VERDICT, label: null, types: [] };

function blindedImage(image) {
  const marks = image.marks?.filter(({ own }) => own).map(({ id, own }) => ({ id, own: { ...own, malignancy: null } }));
  const pictures = image.pictures && { ...image.pictures, crops: [], heat: null, cancer_map: null };
  return { ...image, ...NO_VERDICT, findings: [], focus: null, classification: null, marks, pictures };
}

export const blindedExam = (exam) => ({
  ...exam,
  ...NO_VERDICT,
  isBlinded: true,
  note: "",
  links: [],
  breasts: exam.breasts.map((breast) => ({ ...breast, ...NO_VERDICT })),
  images: exam.images.map(blindedImage),
});
