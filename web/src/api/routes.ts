// Every route that the page uses, by what it does.

import { body, client } from "./client";
import type { Answer, Choice, Format, GoalChange, Grant, NewGrant, NewMessage, Settings } from "./schema";

const at = <Path>(path: Path) => ({ params: { path } });

export const api = {
  info: () => body(client.GET("/api/info")),
  models: () => body(client.GET("/api/models")),
  doctor: () => body(client.GET("/api/doctor")),
  setup: (choice: Choice) => body(client.POST("/api/setup", { body: choice })),
  setDefaults: (settings: Settings) => client.PATCH("/api/config", { body: settings }),
  folders: (path: string) => body(client.GET("/api/folders", { params: { query: { path } } })),
  paths: (cwd: string, q: string) => body(client.GET("/api/paths", { params: { query: { cwd, q } } })),

  chats: () => body(client.GET("/api/sessions")),
  search: (q: string) => body(client.GET("/api/search", { params: { query: { q } } })),
  create: (cwd: string | undefined, settings: Settings) =>
    body(client.POST("/api/sessions", { body: { cwd, settings } })),
  view: (id: string) => body(client.GET("/api/sessions/{id}", at({ id }))),
  transcript: (id: string, limit: number, before?: number) =>
    body(client.GET("/api/sessions/{id}/transcript", { params: { path: { id }, query: { limit, before } } })),
  rename: (id: string, title: string) => client.PATCH("/api/sessions/{id}", { ...at({ id }), body: { title } }),
  configure: (id: string, settings: Settings) =>
    client.PUT("/api/sessions/{id}/settings", { ...at({ id }), body: settings }),
  archive: (id: string) => client.POST("/api/sessions/{id}/archive", at({ id })),
  unarchive: (id: string) => client.POST("/api/sessions/{id}/unarchive", at({ id })),
  delete: (id: string) => client.DELETE("/api/sessions/{id}", at({ id })),
  salvage: (id: string) => body(client.POST("/api/sessions/{id}/salvage", at({ id }))),
  branch: (id: string, seq?: number) =>
    body(client.POST("/api/sessions/{id}/branches", { ...at({ id }), body: { seq } })),
  export: (id: string, format: Format) =>
    body(client.GET("/api/sessions/{id}/export", { params: { path: { id }, query: { format } }, parseAs: "blob" })),
  file: (id: string, hash: string) =>
    body(client.GET("/api/sessions/{id}/files/{hash}", { ...at({ id, hash }), parseAs: "blob" })),

  send: (id: string, message: NewMessage) =>
    body(client.POST("/api/sessions/{id}/messages", { ...at({ id }), body: message })),
  stop: (id: string, turn?: number | null) => client.POST("/api/sessions/{id}/stop", { ...at({ id }), body: { turn } }),
  editQueued: (id: string, item: string, text: string) =>
    client.PATCH("/api/sessions/{id}/queue/{item}", { ...at({ id, item }), body: { text } }),
  removeQueued: (id: string, item: string) => client.DELETE("/api/sessions/{id}/queue/{item}", at({ id, item })),
  steerQueued: (id: string, item: string) => client.POST("/api/sessions/{id}/queue/{item}/steer", at({ id, item })),
  runQueue: (id: string) => client.POST("/api/sessions/{id}/queue/run", at({ id })),
  changeGoal: (id: string, change: GoalChange) =>
    client.PATCH("/api/sessions/{id}/goal", { ...at({ id }), body: change }),

  answer: (id: string, call: string, answer: Answer) =>
    client.POST("/api/sessions/{id}/calls/{call}/answer", { ...at({ id, call }), body: answer }),
  allow: (id: string, grant: NewGrant) => client.POST("/api/sessions/{id}/grants", { ...at({ id }), body: grant }),
  withdraw: (id: string, grant: Grant) =>
    client.POST("/api/sessions/{id}/grants/withdraw", { ...at({ id }), body: grant }),
  endCall: (id: string, call: string) => client.POST("/api/sessions/{id}/calls/{call}/end", at({ id, call })),
  jobOutput: (id: string, job: number) => body(client.GET("/api/sessions/{id}/jobs/{job}", at({ id, job }))),
  endJob: (id: string, job: number) => client.POST("/api/sessions/{id}/jobs/{job}/end", at({ id, job })),
};
