// For the explorer's page, which shares these packages.
import js from '@eslint/js';
import { defineConfig } from 'eslint/config';

// TypeScript checks the names, and knows the browser's.
export default defineConfig({ extends: [js.configs.recommended], rules: { 'no-undef': 'off' } });
