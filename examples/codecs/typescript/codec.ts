// A Temporal payload codec that compresses and encrypts as rowcast does.
// No error names a key id: some applications use the key itself as its id.

import { spawnSync } from 'node:child_process';
import { createCipheriv, createDecipheriv, createSecretKey, randomBytes, type KeyObject } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { promisify } from 'node:util';
import { deflate, gunzip, gzip, inflate } from 'node:zlib';
import type { Payload, PayloadCodec } from '@temporalio/common';
import proto from '@temporalio/proto';
import { parse } from 'smol-toml';

export type Compression = 'none' | 'zlib' | 'gzip';

const MAX_LAYERS = 16;
const MAX_INFLATED = 64 << 20; // for one call, so that many small bombs get no further than a large one
const NONCE_SIZE = 12;
const TAG_SIZE = 16;

const wire = proto.temporal.api.common.v1.Payload;

export class RowcastCodec implements PayloadCodec {
  readonly #keyring: Keyring;
  readonly #compression: Compression;

  /** Reads the keyring once. The compression is for writing only. */
  constructor(keyring: string, compression: Compression) {
    if (!['none', 'zlib', 'gzip'].includes(compression)) throw new Error('compression must be none, zlib or gzip');
    this.#compression = compression;
    try {
      this.#keyring = readKeyring(keyring);
    } catch (error) {
      throw new Error(`keyring ${keyring}: ${(error as Error).message}`, { cause: error });
    }
  }

  async encode(payloads: Payload[]): Promise<Payload[]> {
    const serialized = payloads.map((payload) => wire.encode(payload).finish());
    if (serialized.reduce((size, plain) => size + plain.length, 0) > MAX_INFLATED) {
      throw new Error(`more than ${MAX_INFLATED >> 20} MiB could not be read back`);
    }
    return Promise.all(serialized.map((plain) => this.#seal(plain)));
  }

  async decode(payloads: Payload[]): Promise<Payload[]> {
    const budget = { room: MAX_INFLATED };
    const decoded = [];
    for (const payload of payloads) decoded.push(await this.#peel(payload, budget));
    return decoded;
  }

  async #seal(plain: Uint8Array): Promise<Payload> {
    if (this.#compression !== 'none') {
      const data = await promisify(this.#compression === 'gzip' ? gzip : deflate)(plain);
      const layer = wire.encode({ metadata: { encoding: Buffer.from(`binary/${this.#compression}`) }, data }).finish();
      if (layer.length < plain.length) plain = layer;
    }
    const nonce = randomBytes(NONCE_SIZE);
    const cipher = createCipheriv('aes-256-gcm', this.#keyring.activeKey, nonce);
    return {
      metadata: { encoding: Buffer.from('binary/encrypted'), 'encryption-key-id': Buffer.from(this.#keyring.active) },
      data: Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]),
    };
  }

  async #peel(payload: Payload, budget: { room: number }): Promise<Payload> {
    for (let layers = 0; layers <= MAX_LAYERS; layers++) {
      const encoding = metadata(payload, 'encoding');
      const data = payload.data ?? new Uint8Array();
      let inner: Uint8Array;
      if (encoding === 'binary/encrypted') {
        inner = decrypt(this.#keyring.keys.get(metadata(payload, 'encryption-key-id')), data);
      } else if (encoding === 'binary/zlib' || encoding === 'binary/gzip') {
        inner = await decompress(encoding, data, budget.room);
        budget.room -= inner.length;
      } else if (encoding === 'binary/snappy' || encoding === 'binary/zstd') {
        throw new Error(`${encoding} is not supported: this codec reads zlib and gzip`);
      } else {
        return payload;
      }
      try {
        payload = wire.decode(inner);
      } catch {
        throw new Error('a layer does not hold a payload');
      }
    }
    throw new Error(`more than ${MAX_LAYERS} layers`);
  }
}

function metadata(payload: Payload, name: string): string {
  return new TextDecoder().decode(payload.metadata?.[name]);
}

function decrypt(key: KeyObject | undefined, data: Uint8Array): Uint8Array {
  if (!key) throw new Error('encrypted under a key that is not in the keyring');
  try {
    const decipher = createDecipheriv('aes-256-gcm', key, data.subarray(0, NONCE_SIZE), { authTagLength: TAG_SIZE });
    const sealed = data.subarray(NONCE_SIZE);
    decipher.setAuthTag(sealed.subarray(-TAG_SIZE));
    return Buffer.concat([decipher.update(sealed.subarray(0, -TAG_SIZE)), decipher.final()]);
  } catch {
    throw new Error('cannot decrypt: wrong key or damaged data');
  }
}

async function decompress(encoding: string, data: Uint8Array, room: number): Promise<Uint8Array> {
  try {
    return await promisify(encoding === 'binary/gzip' ? gunzip : inflate)(data, { maxOutputLength: room });
  } catch (error) {
    const tooLarge = `inflates to more than ${MAX_INFLATED >> 20} MiB`;
    throw new Error(error instanceof RangeError ? tooLarge : `damaged ${encoding} data`, { cause: error });
  }
}

interface Keyring {
  active: string;
  activeKey: KeyObject;
  keys: Map<string, KeyObject>;
}

function readKeyring(path: string): Keyring {
  // Unlike Buffer's decoder, this one drops a byte order mark.
  const text = new TextDecoder().decode(readFileSync(path));
  let ring: Map<string, unknown>;
  try {
    ring = new Map(fields(parse(text)));
  } catch {
    // The parser's own message quotes the file.
    throw new Error('not valid TOML');
  }
  if ((ring.get('format') ?? 1) !== 1) throw new Error('only format 1 is supported');
  const seconds = ring.get('command_timeout') ?? 30;
  if (typeof seconds !== 'number' || !Number.isInteger(seconds) || seconds < 1 || seconds > 3600) {
    throw new Error('command_timeout must be whole seconds, from 1 to 3600');
  }
  const folder = dirname(path);
  const keys = new Map(entries(ring.get('keys')).map(([id, source]) => [id, readKey(source, folder, seconds)]));
  const active = ring.get('active');
  const activeKey = typeof active === 'string' && keys.get(active);
  if (!activeKey) throw new Error('active must name one of the keys');
  return { active, activeKey, keys };
}

function entries(table: unknown): [string, unknown][] {
  return typeof table === 'object' && table ? Object.entries(table) : [];
}

function fields(table: unknown): [string, unknown][] {
  return entries(table).map(([name, value]) => [name.toLowerCase(), value]);
}

function readKey(source: unknown, folder: string, seconds: number): KeyObject {
  const [field, extra] = fields(source);
  const [kind, value] = field && !extra ? field : ['', undefined];
  const text = keyText(kind, value, folder, seconds).trim();
  // The decoder takes both alphabets, but would skip stray characters.
  if (!/^[\w+/-]{43}=?$/.test(text)) throw new Error(`a key given by ${kind} is not 32 bytes in base64`);
  return createSecretKey(text, 'base64');
}

function keyText(kind: string, value: unknown, folder: string, seconds: number): string {
  if (typeof value === 'string') {
    if (kind === 'base64') return value;
    if (kind === 'command') return run('sh', ['-c', value], folder, seconds);
    // The errors below would print it.
    if (['env', 'file'].includes(kind) && value.endsWith('=')) throw new Error('a key itself belongs in base64');
    if (kind === 'file') return readFileSync(resolve(folder, value), 'utf8');
    if (kind === 'env') {
      const text = process.env[value];
      if (text === undefined) throw new Error(`the variable ${value} is not set`);
      return text;
    }
  } else if (kind === 'command' && Array.isArray(value)) {
    const [program, ...args] = value.map(String);
    if (program) return run(program, args, folder, seconds);
  }
  throw new Error('each key needs exactly one of base64, env, file and command');
}

function run(program: string, args: string[], cwd: string, seconds: number): string {
  const limit = { timeout: seconds * 1000, killSignal: 'SIGKILL' } as const;
  const done = spawnSync(program, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'], ...limit });
  if (done.status === 0) return done.stdout;
  if (done.error?.message.includes('ETIMEDOUT')) throw new Error(`a key command timed out after ${seconds} s`);
  throw new Error(`a key command failed: ${done.error?.message ?? done.signal ?? `exit status ${done.status}`}`);
}
