/** Runs in a process of its own: a phone's photo takes seconds and hundreds of megabytes to decode. */
import { readFile } from "node:fs/promises";
import heic from "heic-decode";
import sharp, { type Metadata, type Sharp } from "sharp";
import { limits, MIB } from "../support/limits.js";

/** What model vendors take as it is. */
const VIEWABLE = new Set(["jpeg", "png", "gif", "webp"]);
const SHORTEST_SIDE = 16;
/** Tried in this order until one is small enough. Text stays more readable in a smaller picture than in a coarser one. */
const ENCODINGS = [
  { quality: 85, scale: 1 },
  { quality: 70, scale: 1 },
  { quality: 50, scale: 1 },
  { quality: 50, scale: 0.75 },
  { quality: 40, scale: 0.5 },
  { quality: 30, scale: 0.25 },
];

type Size = Pick<Metadata, "width" | "height">;

interface Job {
  path: string;
  bytes: number;
  mediaType: string;
  largestBytes: number;
}

/** Gives a JPEG that a model takes, or undefined when the file already is such a picture. Throws with the cause. */
export default async function fitPicture({ path, bytes, mediaType, largestBytes }: Job): Promise<Buffer | undefined> {
  sharp.cache(false);
  if (mediaType.startsWith("image/hei")) return toJpeg(await decodeHeic(path), largestBytes);
  const open = (failOn: "warning" | "none"): Sharp => sharp(path, { failOn, limitInputPixels: false });
  const facts = await open("none").metadata();
  // A plain JPEG is scaled down as it is read. All else may have to be held whole.
  const isStreamed = facts.format === "jpeg" && !facts.isProgressive;
  checkSize(facts, isStreamed ? 0 : facts.depth === "uchar" ? 4 : 8);
  const isFine =
    bytes <= largestBytes &&
    isViewable(facts) &&
    (await open("warning")
      .raw()
      .toBuffer()
      .catch(() => false));
  return isFine ? undefined : toJpeg(open("none"), largestBytes);
}

function checkSize({ width, height }: Size, bytesPerPixel: number): void {
  if (width * height > limits.picturePixels || width * height * bytesPerPixel > limits.decodedPictureBytes)
    throw new Error(
      `at ${width} by ${height} pixels it is too large to decode in ${limits.decodedPictureBytes / MIB} MB`,
    );
}

function isViewable({ format, width, height, pages = 1, orientation = 1, space, depth }: Metadata): boolean {
  const fits = Math.max(width, height) <= limits.pictureSide && Math.min(width, height) >= SHORTEST_SIDE;
  return VIEWABLE.has(format) && fits && pages === 1 && orientation === 1 && space !== "cmyk" && depth === "uchar";
}

/** sharp's own build has no HEVC decoder. */
async function decodeHeic(path: string): Promise<Sharp> {
  const [image] = await heic.all({ buffer: await readFile(path) });
  if (!image) throw new Error("it holds no still picture");
  // Its size is known before it is decoded, though the library's types leave that out.
  checkSize(image as typeof image & Size, 4);
  const { data, width, height } = await image.decode();
  return sharp(data, { raw: { width, height, channels: 4 } });
}

async function toJpeg(picture: Sharp, largestBytes: number): Promise<Buffer> {
  const { data, info } = await picture
    .autoOrient()
    .resize(limits.pictureSide, limits.pictureSide, { fit: "inside", withoutEnlargement: true })
    .flatten({ background: "white" })
    .toColourspace("srgb")
    .raw()
    .toBuffer({ resolveWithObject: true });
  const missing = (side: number): number => Math.max(0, SHORTEST_SIDE - side);
  const margin = { right: missing(info.width), bottom: missing(info.height), background: "white" };
  const { width, height, channels } = info;
  for (const { quality, scale } of ENCODINGS) {
    const scaled = sharp(data, { raw: { width, height, channels } }).resize(Math.ceil(width * scale));
    const jpeg = await scaled.extend(margin).jpeg({ quality }).toBuffer();
    if (jpeg.length <= largestBytes) return jpeg;
  }
  throw new Error("it could not be made small enough");
}
