// The TypeScript codec pipe described in ../README.md.

import { createInterface } from 'node:readline';
import proto from '@temporalio/proto';
import { RowcastCodec, type Compression } from './codec.js';

const { Payloads } = proto.temporal.api.common.v1;

interface Request {
  action: 'encode' | 'decode';
  keyring: string;
  compression: Compression;
  payloads: string;
}

async function answer(request: Request): Promise<{ payloads: string } | { error: string }> {
  const batch = Payloads.decode(Buffer.from(request.payloads, 'base64'));
  try {
    const payloads = await new RowcastCodec(request.keyring, request.compression)[request.action](batch.payloads);
    return { payloads: Buffer.from(Payloads.encode({ payloads }).finish()).toString('base64') };
  } catch (error) {
    return { error: (error as Error).message };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line) as Request)));
}
